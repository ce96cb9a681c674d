"""Sends a worker's heartbeats to the coordinator, where the driver's `Monitor` collects them."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import ray
from ray.exceptions import RayError

from rollbench.core.data.messages import Member, UsageReport
from rollbench.core.errors import reporting_crashes
from rollbench.core.metrics.timers import Usage
from rollbench.core.process.watchdog import Activity, Watchdog
from rollbench.runtime.calls.caller import Caller
from rollbench.runtime.calls.shared_memory import SharedMemory
from rollbench.runtime.on_ray.output import Output
from rollbench.runtime.on_ray.process import this_host

_BEATS_PER_TIMEOUT = 4
_CHECK_SECONDS = 0.5
_LEAST_SILENCE = 4.0  # a busy machine can delay a heartbeat for a second or two
_CHECKS_TO_UNWIND = 4  # code that was interrupted gets this many checks to end by itself


def silence_allowed(step_timeout: float) -> float:
    """Return the seconds without a heartbeat after which a worker counts as lost."""
    return max(step_timeout * (1 + 1 / _BEATS_PER_TIMEOUT), _LEAST_SILENCE)


@dataclass(frozen=True)
class Beat:
    """One heartbeat, which also carries what the worker is doing and what it has printed."""

    sender: str  # the worker's token
    sent: float  # the time on the sender's clock, since Ray may reorder heartbeats
    activity: Activity | None
    next_within: float  # the longest that the next heartbeat may take, in seconds
    stalled: float  # the seconds for which the process has been paused during this call
    hang: str | None  # describes code that hangs and could not be interrupted
    output: str
    pace: float | None  # an actor's samples per second, for an estimate of the sweep's duration


@dataclass(frozen=True)
class CoordinatorChannel:
    """A worker's connection to the coordinator. The driver passes one with every call to a role."""

    coordinator: Any  # the Ray handle of the process that hosts the coordinator and the replay
    member: Member
    sender: str
    step_timeout: float

    def join(self, address: object = None) -> Future[None]:
        """Join the run, and return a future that is done when this worker should stop.

        A worker that others connect to gives its `address`, which they get from `locate`.
        """
        joined = self.coordinator.join_until_stopped.remote(self.member, this_host(), address)
        dismissed: Future[None] = joined.future()
        return dismissed

    def connect(self, memory: SharedMemory) -> Caller:
        """Return a caller for the frequent calls of this run, which carry samples or weights."""
        caller: Caller = ray.get(self.coordinator.address.remote()).connect(memory)
        return caller

    def locate(self, role: str) -> Any:
        """List the addresses of a role's live workers."""
        return list(ray.get(self.coordinator.directory.remote(role)).addresses.values())

    def report_usage(self, usage: Usage) -> None:
        """Send this worker's timer totals, for windows and metrics. Call it a few times a second.

        The actors, the replay and the learner need not, since their other calls carry their totals.
        """
        self.coordinator.note_usage.remote(self.member, UsageReport(this_host(), usage))

    @contextmanager
    def beating(self, pace: Callable[[], float | None] = lambda: None) -> Iterator[Watchdog]:
        """Send heartbeats until the block ends, and yield a watchdog that the block must enter."""
        _output()  # starts reading the worker's output from this point on
        beats = _HeartbeatThread(self, pace)
        beats.start()
        try:
            yield beats.watchdog
        finally:
            beats.finish()

    @contextmanager
    def watching(
        self, pace: Callable[[], float | None] = lambda: None, blame: str | None = None
    ) -> Iterator[Watchdog]:
        """Run the block with heartbeats and a watchdog, and report any error as a crash.

        The crash is put down to this worker, unless `blame` names something else.
        """
        title = blame or self.member.title
        with reporting_crashes(title), self.beating(pace) as watchdog, watchdog:
            yield watchdog


class _HeartbeatThread(threading.Thread):
    def __init__(self, channel: CoordinatorChannel, pace: Callable[[], float | None]) -> None:
        super().__init__(daemon=True)
        self.watchdog = Watchdog(channel.step_timeout, announce=self._send)
        self._channel, self._pace = channel, pace
        self._finished = threading.Event()
        self._checks_while_hung = 0
        self._reported_stalled = 0.0

    def run(self) -> None:
        """Send heartbeats at growing intervals, so that the driver learns an actor's pace early."""
        period = self._channel.step_timeout / _BEATS_PER_TIMEOUT
        sent, pause = time.monotonic(), _CHECK_SECONDS
        while not self._finished.wait(_CHECK_SECONDS):
            self._checks_while_hung += bool(self.watchdog.hang)
            output, next_check = _output().take(), time.monotonic() + _CHECK_SECONDS
            if output or self._has_news() or next_check - sent > pause:
                self._send(output)
                sent, pause = time.monotonic(), min(2 * pause, period)

    def finish(self) -> None:
        self._finished.set()
        self.join()
        if (output := _output().take()) or self._has_news():
            # Waiting makes the last heartbeat reach the driver before the call's result does.
            with suppress(RayError):
                ray.get(self._send(output), timeout=_LEAST_SILENCE / 2)

    def _has_news(self) -> bool:
        return self._checks_while_hung > 0 or self.watchdog.stalled > self._reported_stalled

    def _send(self, output: str = "") -> Any:
        watchdog, channel, span = self.watchdog, self._channel, self.watchdog.span
        long = span.seconds if span and span.long else 0.0
        beat = Beat(
            channel.sender,
            time.monotonic(),
            watchdog.hung_in or (span.activity if span else None),
            silence_allowed(max(channel.step_timeout, long)),
            watchdog.stalled,
            watchdog.hang if self._checks_while_hung > _CHECKS_TO_UNWIND else None,
            output,
            self._pace(),
        )
        self._reported_stalled = beat.stalled
        return channel.coordinator.beat.remote(beat)


@cache
def _output() -> Output:
    return Output(1, 2)
