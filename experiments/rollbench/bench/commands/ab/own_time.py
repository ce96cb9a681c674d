"""A thread's time without what other programs, and other virtual machines, took from it."""

import resource
import time
from typing import NamedTuple

from rollbench.core.metrics.timers import starved_seconds


class ClockReading(NamedTuple):
    clock: float
    starved: float
    cpu: float
    waits: int  # the times that the thread has blocked; always 0 in some sandboxes

    @classmethod
    def now(cls) -> "ClockReading":
        while True:
            starved, clock, cpu = starved_seconds(), time.perf_counter(), time.thread_time()
            waits = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            if starved_seconds() == starved:  # or a wait for a core would be in only some
                return cls(clock, starved, cpu, waits)

    def own_seconds_since(self, earlier: "ClockReading") -> float:
        """A thread that never blocked needed only CPU time, which leaves out a host's pauses."""
        if self.waits == earlier.waits > 0:
            return self.cpu - earlier.cpu
        return self.clock - earlier.clock - (self.starved - earlier.starved)
