"""Measures stalls: times when this process was stopped or frozen, or the machine slept."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from rollbench.core.linux import scheduler
from rollbench.core.metrics.timers import Clock

PERIOD = 0.05
"""The number of seconds between two calls of `Pulse.tick`."""

SHORTEST_STALL = 0.1
"""A delay of fewer seconds than this counts as scheduling jitter, and not as a stall."""

NEGLIGIBLE = 0.01
"""Stalls are ignored if they add up to less than this fraction of the measured time."""

_INTERVALS_PER_GIL_TRY = 1.5  # One try for the GIL takes a switch interval, plus the time to wake.


@cache
def _wakeups_are_counted() -> bool:
    """Return whether the kernel counts voluntary context switches. Some sandboxes do not."""
    time.sleep(0.001)
    return scheduler.thread_wakeups() > 0


@contextmanager
def waiting_clock() -> Iterator[Clock]:
    """Yield a clock of the time that this thread spends waiting for the GIL or for a CPU core.

    The main thread's waits for a core are included. A thread that wants the GIL wakes once per
    switch interval, and the kernel counts those wakeups. That distinguishes a native call that
    holds the GIL from a stopped process, in which no thread wakes.
    """
    threads = threading.current_thread().native_id, threading.main_thread().native_id
    # The files stay open, since opening them costs most of a tick.
    with scheduler.thread_statistics(threads) as statistics:

        def seconds() -> float:
            queued = sum(map(scheduler.read_starved_seconds, statistics))
            if not _wakeups_are_counted():
                return queued + time.process_time()
            wakeups = scheduler.thread_wakeups()
            return queued + wakeups * _INTERVALS_PER_GIL_TRY * sys.getswitchinterval()

        yield seconds


class Pulse:
    """A stall detector. One thread calls `tick` every `PERIOD` seconds.

    If a tick is late, and waiting for the GIL or for a core does not explain the delay, then the
    process was stalled.
    """

    def __init__(self, waiting: Clock, clock: Clock = scheduler.uptime) -> None:
        self._clock, self._waiting = clock, waiting
        self._waited = waiting()
        self._ticked = clock()

    def tick(self) -> tuple[float, float]:
        """Return how many seconds the process has run, and has stalled, since the last tick."""
        # Reading the waiting time can itself block. So it is read before the clock at the start of
        # an interval, and after the clock at its end.
        waited, now = self._waiting(), self._clock()
        gap, stalled = now - self._ticked, 0.0
        if gap > PERIOD + SHORTEST_STALL:
            missing = gap - PERIOD - (self._waiting() - self._waited)
            stalled = missing if missing > SHORTEST_STALL else 0.0
        self._waited, self._ticked = waited, now
        return gap - stalled, stalled
