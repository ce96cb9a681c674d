"""Starts services for tests: the real command, or the API alone with the test as its worker."""

import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import grpc
import psutil
from prometheus_client.parser import text_string_to_metric_families

from rollbench.config.settings import Settings
from rollbench.results import store
from rollbench.server import listener
from rollbench.server.allow_list import AllowList
from rollbench.server.client import Client
from rollbench.server.exporter import Exporter
from rollbench.server.limits import Limits
from rollbench.server.run_queue import RunQueue
from rollbench.server.run_store import RunStore
from rollbench.server.servicer import Servicer
from rollbench.v1.runs_pb2_grpc import RunServiceStub
from tests.needs import program

ENVS = Path(__file__).parent / "envs"
TOKEN = "0123456789abcdef-token"
PATIENCE = 240


def tiny(env="Synthetic-v0", **changes):
    small = {"backend": "serial", "actors": 1, "seconds": 0.1, "repeats": 1, "batch_size": 64}
    return Settings.parse({"env": env, "device": "cpu", **small, **changes})


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition did not become true in time"
        time.sleep(0.05)
    return value


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def ended(client, run_id):
    *_, last = client.watch(run_id)
    return last.run


def scrape(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=PATIENCE) as reply:
        return reply.read().decode()


def values(text, name, *by, **labels):
    """Return the values of the matching metric series, keyed by the labels named in `by`."""
    return {
        ",".join(sample.labels[key] for key in by): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    }


def certificate(folder, name):
    """Create a self-signed certificate for 127.0.0.1, and its key."""
    files = folder / f"{name}.crt", folder / f"{name}.key"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    arguments = [*command.split(), *subject, "-out", files[0], "-keyout", files[1]]
    subprocess.run([program("openssl"), *arguments], check=True, capture_output=True)
    return files


@dataclass
class Api:
    port: int
    queue: RunQueue
    exporter: Exporter
    stub: RunServiceStub

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def complete(self, result, state="complete", error="", bad_input=False):
        """Start and finish the next queued run with `result`, as the worker would."""
        run = until(self.queue.start_next)
        if result:
            store.save(result, self.queue.store.folder(run))
            self.queue.save(run.id, store.to_json(result))
        self.queue.finish(run.id, state, error, bad_input)
        return run.id


@contextmanager
def api(folder, limits=None, port=0, **endpoint):
    with ExitStack() as stack:
        runs, exporter = stack.enter_context(closing(RunStore(folder))), Exporter()
        allowed = AllowList(frozenset(["Synthetic-v0"]), ENVS, frozenset(["note"]))
        queue = RunQueue(runs, limits or Limits(), allowed, exporter)
        where = listener.Endpoint("127.0.0.1", port, **endpoint)
        port = stack.enter_context(listener.listening(where, Servicer(queue)))
        stack.callback(queue.close)
        direct = [("grpc.enable_http_proxy", 0)]
        channel = stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{port}", direct))
        yield Api(port, queue, exporter, RunServiceStub(channel))


@dataclass
class Served:
    process: subprocess.Popen
    port: int
    metrics_port: int
    client: Client
    log: Path

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)


@contextmanager
def served(folder, *options, port=0):
    """Run `rollbench serve` on free ports, with a token and with its runs in `folder`/data."""
    command = [sys.executable, "-m", "rollbench.cli", "serve", "--data-dir", folder / "data"]
    command += ["--port", str(port), "--metrics-port", "0", "--env-dir", ENVS]
    command += ["--allow-text-arg", "folder", *options]
    log = folder / f"serve-{time.monotonic_ns()}.log"
    with log.open("w") as stream:
        variables = os.environ | {"ROLLBENCH_TOKEN": TOKEN}
        process = subprocess.Popen(command, stderr=stream, env=variables)

    def ports():
        assert process.poll() is None, log.read_text()
        return re.search(r"Serving on 127.0.0.1:(\d+), .*127.0.0.1:(\d+)/metrics", log.read_text())

    try:
        port, metrics_port = map(int, until(ports).groups())
        with closing(Client(f"127.0.0.1:{port}", TOKEN)) as client:
            yield Served(process, port, metrics_port, client, log)
    finally:
        process.send_signal(signal.SIGTERM)
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()
            print(log.read_text())
