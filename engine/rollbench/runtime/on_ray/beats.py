"""A worker's signs of life. They go to the replay, where the driver's `Monitor` collects them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import ray
from ray.exceptions import RayError

from rollbench.core.errors import reporting_crashes
from rollbench.core.process.watchdog import Activity, Watchdog
from rollbench.runtime.on_ray.output import Output

_BEATS_PER_TIMEOUT = 4
_LOOK_SECONDS = 0.5
_LEAST_SILENCE = 4.0  # a busy machine can hold a beat up for a second or two
_LOOKS_TO_UNWIND = 4  # that code which was interrupted gets, to end by itself


def silence_allowed(step_timeout: float) -> float:
    return max(step_timeout * (1 + 1 / _BEATS_PER_TIMEOUT), _LEAST_SILENCE)


@dataclass(frozen=True)
class Beat:
    sender: str
    sent: float  # on the sender's clock, since Ray keeps no order among them
    activity: Activity | None
    next_within: float  # seconds
    stalled: float  # in this call so far
    hang: str | None  # one that could not be interrupted
    output: str
    pace: float | None  # an actor's samples per second, for an estimate of the sweep's duration


@dataclass(frozen=True)
class HeartbeatChannel:
    """The first argument of every call that the driver waits for."""

    replay: Any
    sender: str
    step_timeout: float

    @contextmanager
    def beating(self, pace: Callable[[], float | None] = lambda: None) -> Iterator[Watchdog]:
        """Beats until the block ends. The block is to enter the watchdog."""
        _output()  # so that it reads from here on
        beats = _Beats(self, pace)
        beats.start()
        try:
            yield beats.watchdog
        finally:
            beats.finish()

    @contextmanager
    def watching(
        self, role: str, pace: Callable[[], float | None] = lambda: None
    ) -> Iterator[Watchdog]:
        """The same with the watchdog entered, and any error reported as a crash of `role`."""
        with reporting_crashes(role), self.beating(pace) as watchdog, watchdog:
            yield watchdog


class _Beats(threading.Thread):
    def __init__(self, line: HeartbeatChannel, pace: Callable[[], float | None]) -> None:
        super().__init__(daemon=True)
        self.watchdog = Watchdog(line.step_timeout, announce=self._send)
        self._line, self._pace = line, pace
        self._finished = threading.Event()
        self._hung_looks = 0
        self._told_stalled = 0.0

    def run(self) -> None:
        """The first beats come sooner, to bring the pace."""
        period = self._line.step_timeout / _BEATS_PER_TIMEOUT
        sent, pause = time.monotonic(), _LOOK_SECONDS
        while not self._finished.wait(_LOOK_SECONDS):
            self._hung_looks += bool(self.watchdog.hang)
            output, next_look = _output().take(), time.monotonic() + _LOOK_SECONDS
            if output or self._news() or next_look - sent > pause:
                self._send(output)
                sent, pause = time.monotonic(), min(2 * pause, period)

    def finish(self) -> None:
        self._finished.set()
        self.join()
        if (output := _output().take()) or self._news():
            with suppress(RayError):  # so that it is there before our result is
                ray.get(self._send(output), timeout=_LEAST_SILENCE / 2)

    def _news(self) -> bool:
        return self._hung_looks > 0 or self.watchdog.stalled > self._told_stalled

    def _send(self, output: str = "") -> Any:
        watchdog, line, span = self.watchdog, self._line, self.watchdog.span
        long = span.seconds if span and span.long else 0.0
        beat = Beat(
            line.sender,
            time.monotonic(),
            watchdog.hung_in or (span.activity if span else None),
            silence_allowed(max(line.step_timeout, long)),
            watchdog.stalled,
            watchdog.hang if self._hung_looks > _LOOKS_TO_UNWIND else None,
            output,
            self._pace(),
        )
        self._told_stalled = beat.stalled
        return line.replay.beat.remote(beat)


@cache
def _output() -> Output:
    return Output(1, 2)
