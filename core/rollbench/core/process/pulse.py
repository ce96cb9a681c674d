"""Finds out for how long this process did not run: it was stopped, frozen or asleep."""

import resource
import sys
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from rollbench.core.metrics.timers import Clock, starved_seconds

PERIOD = 0.05
"""Seconds between two ticks."""

SHORTEST_STALL = 0.1

NEGLIGIBLE = 0.01
"""The share of a measured time that a process may have stalled for."""

_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # goes on while a laptop sleeps
_TRY_FOR_GIL = 1.5  # switch intervals, with the time to wake


@cache
def _wakings_are_counted() -> bool:
    """Some sandboxes do not count them."""
    time.sleep(0.001)
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw > 0


def waiting_seconds() -> float:
    """How long this thread has waited for the GIL, and it and the main thread for a core.

    A thread that wants the GIL wakes once in each switch interval, and the kernel counts that.
    So a native call that keeps the GIL is told from a stop, in which nothing wakes.
    """
    ids = threading.current_thread().native_id, threading.main_thread().native_id
    queued = sum(starved_seconds(Path(f"/proc/self/task/{each}/schedstat")) for each in ids)
    if not _wakings_are_counted():
        return queued + time.process_time()
    wakings = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw
    return queued + wakings * _TRY_FOR_GIL * sys.getswitchinterval()


class Pulse:
    """One thread calls `tick` every `PERIOD`. A tick that is late without cause shows a stall."""

    def __init__(
        self,
        clock: Clock = lambda: time.clock_gettime(_CLOCK),
        waiting: Callable[[], float] = waiting_seconds,
    ) -> None:
        self._clock, self._waiting = clock, waiting
        self._waited = waiting()
        self._ticked = clock()

    def tick(self) -> tuple[float, float]:
        """The seconds since the last tick for which the process ran, and for which it did not."""
        # Reading the waits can itself wait, so they are read on the outside of both ticks.
        waited, now = self._waiting(), self._clock()
        gap, stalled = now - self._ticked, 0.0
        if gap > PERIOD + SHORTEST_STALL:
            missing = gap - PERIOD - (self._waiting() - self._waited)
            stalled = missing if missing > SHORTEST_STALL else 0.0
        self._waited, self._ticked = waited, now
        return gap - stalled, stalled
