"""Steps envs flat out for a set time, with no learner to wait for."""

import time
from dataclasses import dataclass

from rollbench.actors.collector import Collector
from rollbench.core.metrics.timers import Usage


@dataclass(frozen=True)
class FlatOut:
    """A trial. Actors warm up until `start`, by the wall clock, so that they are timed together."""

    start: float
    seconds: float

    def __call__(self, collector: Collector) -> Usage:
        warm = _until(collector, self.start)
        return _until(collector, time.time() + self.seconds) - warm


def _until(collector: Collector, end: float) -> Usage:
    while True:
        usage = collector.collect(lambda: time.time() < end).usage
        if time.time() >= end:
            return usage
