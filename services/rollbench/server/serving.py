"""Starts the parts of the service, and shuts them down in the right order."""

import logging
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from rollbench.core.errors import RunFailed
from rollbench.core.linux import require_linux
from rollbench.server import access, exporter, listener, web
from rollbench.server.allow_list import AllowList
from rollbench.server.limits import Limits
from rollbench.server.run_queue import RunQueue
from rollbench.server.run_store import RunStore
from rollbench.server.servicer import Servicer
from rollbench.server.worker import QueueWorker

log = logging.getLogger("rollbench")

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Service:
    """The configuration of `rollbench serve`."""

    endpoint: listener.Endpoint
    metrics_host: str
    metrics_port: int
    web_host: str
    web_port: int | None
    kept_sweeps: int
    data_dir: Path
    allowed: AllowList
    limits: Limits
    address: str | None  # The address of a Ray cluster to run on, if any.
    grace: float  # The seconds that a run is given to save its result and stop.


def serve(service: Service) -> None:
    """Run the service until `KeyboardInterrupt`.

    A run in progress is then saved, and resumes when the service next starts.
    """
    require_linux("serve")
    endpoint = service.endpoint
    with ExitStack() as stack:
        store = stack.enter_context(closing(RunStore(service.data_dir)))
        metrics = exporter.Exporter(service.kept_sweeps)
        queue = RunQueue(store, service.limits, service.allowed, metrics)
        metrics_port = stack.enter_context(
            exporter.listening(metrics, service.metrics_host, service.metrics_port)
        )
        hosts = [endpoint.host]
        if service.web_port is not None:
            pages = web.listening(store, service.web_host, service.web_port, endpoint)
            log.info("The runs are shown at %s", stack.enter_context(pages))
            hosts.append(service.web_host)
        # The stack unwinds in reverse, so the port closes before the service waits for the run to
        # stop.
        thread = stack.enter_context(ThreadPoolExecutor(1))
        port = stack.enter_context(listener.listening(endpoint, Servicer(queue)))
        stack.callback(queue.close)
        try:
            working = thread.submit(
                QueueWorker(queue, metrics, service.address, service.grace).work
            )
            if not all(map(access.is_loopback, hosts)) and not endpoint.certificate:
                log.warning("Without --tls-cert, the token crosses the network unencrypted")
            log.info(
                "Serving on %s, with metrics at http://%s/metrics and runs in %s",
                access.joined(endpoint.host, port),
                access.joined(service.metrics_host, metrics_port),
                store.root,
            )
            # Wait with a timeout. An untimed wait would not wake for a signal that is delivered to
            # another thread.
            while not wait([working], _POLL_SECONDS).done:
                pass
            working.result()
        except KeyboardInterrupt:
            # Let a second signal end the service at once.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            log.info("Stopping")
        except (OSError, sqlite3.Error) as error:
            raise RunFailed(f"cannot store the service's runs in {store.root}: {error}") from error
