"""Serves a sweep's live counters and finished points as Prometheus metrics."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from time import monotonic, sleep
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app, start_http_server
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from rollbench.bench.live import Live
from rollbench.core.errors import BadInput
from rollbench.results.sweep import SweepResult
from rollbench.server import access, series

log = logging.getLogger("rollbench")

KEPT_SWEEPS = 20
_LONGEST_WAIT_FOR_SCRAPE = 60.0


class Exporter(Collector):
    """Builds the metrics for each scrape from the latest state, so that ended series disappear."""

    def __init__(self, kept_sweeps: int = KEPT_SWEEPS) -> None:
        self.kept_sweeps = kept_sweeps
        self.queued_runs = 0
        self._changed = threading.Condition()
        self._points: dict[str, list[series.Sample]] = {}  # by sweep, oldest first
        self._live: tuple[str, Live] | None = None
        self._scrapes: list[float] = []  # the times of the last two scrapes

    def show_live(self, sweep: str, live: Live) -> None:
        with self._changed:
            self._live = sweep, live

    def end_live(self) -> None:
        """Clear the gauges of a finished sweep. Its counters stay, so that a scrape sees them."""
        with self._changed:
            if self._live:
                sweep, live = self._live
                self._live = sweep, live.totals()

    def show_points(self, sweep: str, result: SweepResult) -> None:
        samples = list(series.of_points(sweep, result))
        with self._changed:
            if not samples:  # a sweep without figures must not evict one that has some
                self._points.pop(sweep, None)
                return
            self._points[sweep] = samples
            while len(self._points) > self.kept_sweeps:
                del self._points[next(iter(self._points))]

    def collect(self) -> list[Metric]:
        with self._changed:
            samples = [sample for sweep in self._points.values() for sample in sweep]
            if self._live:
                samples += series.of_live(*self._live)
            self._scrapes = [*self._scrapes[-1:], monotonic()]
            self._changed.notify_all()
        return series.families([*samples, series.Sample("queued_runs", {}, self.queued_runs)])

    def await_scrape(self) -> None:
        """Wait for the next scrape, if the metrics are being scraped regularly."""
        with self._changed:
            if len(self._scrapes) < 2:
                return
            before, last = self._scrapes
            patience = last + 1.5 * (last - before) - monotonic()
            if patience > 1:
                log.info("Waiting for a last scrape of /metrics")
            self._changed.wait(min(patience, _LONGEST_WAIT_FOR_SCRAPE))
        sleep(0.2)  # the reply is sent after `collect` returns


class SweepObserver:
    """Passes one sweep's live counters and saved results to an exporter."""

    def __init__(self, exporter: Exporter, sweep: str) -> None:
        self._exporter, self._sweep = exporter, sweep
        self.live(Live())  # a counter that first appears above zero hides its first increase

    def live(self, live: Live) -> None:
        # Copied, since scrapes read it on another thread.
        seconds = {role: dict(phases) for role, phases in live.seconds.items()}
        copy = replace(live, seconds=seconds, actor_samples=dict(live.actor_samples))
        self._exporter.show_live(self._sweep, copy)

    def saved(self, result: SweepResult) -> None:
        self._exporter.show_points(self._sweep, result)


@contextmanager
def listening(exporter: Exporter, host: str, port: int) -> Iterator[int]:
    """Serve /metrics during the block, and yield the port in use. Port 0 picks any free one."""
    registry = CollectorRegistry()
    registry.register(exporter)
    try:
        # It starts with nothing to show, and gets the metrics together with the Host check.
        server, thread = start_http_server(port, host.strip("[]"), CollectorRegistry())
    except (OSError, OverflowError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(
            f"cannot serve metrics on port {port} of {host}: {reason}. "
            "Choose another --metrics-port."
        ) from None
    try:
        server.set_app(_checking_host(make_wsgi_app(registry), host))
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


def _checking_host(application: WSGIApplication, host: str) -> WSGIApplication:
    def checked(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if access.admits_host(host, request.get("HTTP_HOST", "localhost")):
            return application(request, start_response)
        start_response("403 Forbidden", [("Content-Type", "text/plain")])
        return [access.FOREIGN_HOST.encode()]

    return checked


@contextmanager
def exporting(port: int, sweep: str) -> Iterator[SweepObserver]:
    """Export one sweep on loopback, for as long as the block lasts."""
    exporter = Exporter()
    with listening(exporter, "127.0.0.1", port) as bound:
        log.info("Metrics are at http://127.0.0.1:%d/metrics", bound)
        yield SweepObserver(exporter, sweep)
        exporter.end_live()
        exporter.await_scrape()  # or the last repeat would never reach Prometheus
