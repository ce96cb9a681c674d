"""Times a thread, excluding the time that other programs and virtual machines took from it."""

import time
from typing import NamedTuple

from rollbench.core.linux.scheduler import starved_seconds, thread_wakeups


class ClockReading(NamedTuple):
    """A simultaneous reading of the wall clock and of the current thread's scheduler counters."""

    clock: float  # Wall-clock seconds.
    starved: float  # Seconds for which the thread was runnable but waited for a core.
    cpu: float
    waits: int  # How many times the thread has blocked. Some systems always report 0.

    @classmethod
    def now(cls) -> "ClockReading":
        while True:
            starved, clock, cpu = starved_seconds(), time.perf_counter(), time.thread_time()
            waits = thread_wakeups()
            # Retry if the thread was preempted meanwhile, because the readings would then disagree.
            if starved_seconds() == starved:
                return cls(clock, starved, cpu, waits)

    def own_seconds_since(self, earlier: "ClockReading") -> float:
        """Return the seconds since an earlier reading, without time spent waiting for a core.

        If the thread never blocked, this is its CPU time, which also excludes pauses of a virtual
        machine. Otherwise it is the wall-clock time minus the time in the run queue.
        """
        if self.waits == earlier.waits > 0:
            return self.cpu - earlier.cpu
        return self.clock - earlier.clock - (self.starved - earlier.starved)
