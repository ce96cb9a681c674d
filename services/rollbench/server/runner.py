"""The process that runs one sweep or `tune` search for the service.

    runner ORDER_FD EVENTS_FD

It reads the run's settings from the first file descriptor, and writes events to the second.
"""

import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rollbench.bench.live import Live
from rollbench.config.secret_settings import remember_secrets
from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.secrets.messages import hide_message
from rollbench.core.secrets.output import filtered_output
from rollbench.report.text import printable, printable_lines
from rollbench.results import store
from rollbench.results.figures import configuration
from rollbench.results.sweep import Point, SweepResult
from rollbench.server.events import (
    CountersEvent,
    EndedEvent,
    LogEvent,
    RunEvent,
    RunOrder,
    SavedEvent,
    disk_is_full,
)

_LONGEST_MESSAGE = 4000


class _Reporter(logging.Handler):
    """Sends a sweep's log messages, live counters and saved results to the service as events."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(logging.INFO)
        os.set_inheritable(descriptor, False)
        self._pipe = os.fdopen(descriptor, "wb")
        self._writing = threading.RLock()

    def send(self, event: RunEvent) -> None:
        # If the service has died, the sweep must still be able to save its result and stop.
        with self._writing, suppress(BrokenPipeError):
            self._pipe.write(event.model_dump_json().encode() + b"\n")
            self._pipe.flush()

    def emit(self, record: logging.LogRecord) -> None:
        text = _shortened(printable(record.getMessage()))
        print(text, file=sys.stderr, flush=True)
        self.send(LogEvent(text=text))

    def live(self, live: Live) -> None:
        self.send(CountersEvent(live=live))

    def saved(self, result: SweepResult) -> None:
        groups = {"points", "baselines", "finalists"} & set(type(result).model_fields)
        slim = {name: list(map(_without_raw_data, getattr(result, name))) for name in groups}
        self.send(SavedEvent(summary=store.to_json(result.model_copy(update=slim))))


def main(order_descriptor: str, descriptor: str) -> None:
    reporter = _Reporter(int(descriptor))
    log = logging.getLogger("rollbench")
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(reporter)
    try:
        _on_stop_signals(_interrupt_once)
        with os.fdopen(int(order_descriptor), "rb") as file:
            order = RunOrder.model_validate_json(file.read())
        remember_secrets(order.settings)
        with filtered_output():  # The env's output goes into the run's log, so hide its secrets.
            ended = _sweep(order, reporter)
    except KeyboardInterrupt:
        ended = EndedEvent(outcome="interrupted")
    except BadInput as error:
        ended = EndedEvent(
            outcome="disk_full" if disk_is_full(error) else "bad_input", error=str(error)
        )
    except RunFailed as error:
        ended = EndedEvent(
            outcome="disk_full" if disk_is_full(error) else "failed", error=str(error)
        )
    except BaseException as error:  # An env may call sys.exit.
        print(hide_message(traceback.format_exc()), end="", file=sys.stderr)
        ended = EndedEvent(outcome="failed", error=hide_message(f"{type(error).__name__}: {error}"))
    _on_stop_signals(signal.SIG_IGN)
    ended.error = _shortened(printable_lines(ended.error))
    if ended.error:
        print(f"Error: {ended.error}", file=sys.stderr, flush=True)
    reporter.send(ended)


def _sweep(order: RunOrder, reporter: _Reporter) -> EndedEvent:
    # These modules are slow to import, so they are imported after the signal handler is set.
    from rollbench.bench.commands.sweep import run_sweep
    from rollbench.bench.commands.tune.tune import run_tune

    settings, folder = Settings.parse(order.settings), Path(order.folder)
    options: dict[str, Any] = {"resume": True, "address": order.address, "observer": reporter}
    if order.tune is not None:  # A search is complete even if some of its candidates failed.
        run_tune(settings, TuneSettings.parse(order.tune), folder, **options)
        return EndedEvent(outcome="complete")
    result = run_sweep(settings, folder, most_envs=order.most_envs, **options)
    failed = [point for point in result.points + result.baselines if point.status == "failed"]
    if result.error:
        return EndedEvent(outcome="failed", error=result.error)
    if failed:
        return EndedEvent(outcome="failed", error=f"{configuration(failed[0])}: {failed[0].error}")
    return EndedEvent(outcome="complete")


def _interrupt_once(number: int, frame: object) -> None:
    """Raise `KeyboardInterrupt` on the first stop signal, and ignore all later ones.

    Both the init system and the keeper may send a signal. The second must not interrupt the sweep
    while it saves its result.
    """
    _on_stop_signals(lambda number, frame: None)
    raise KeyboardInterrupt


def _on_stop_signals(handler: Callable[[int, object], None] | signal.Handlers) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


def _without_raw_data(point: Point) -> Point:
    error = point.error and _shortened(point.error)
    return point.model_copy(update={"repeats": [], "time_to_target": None, "error": error})


def _shortened(text: str) -> str:
    """Cut the middle out of a long message. The end is kept, since a traceback's cause is last."""
    half = _LONGEST_MESSAGE // 2
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:half]} … {text[-half:]}"


if __name__ == "__main__":
    main(*sys.argv[1:])
