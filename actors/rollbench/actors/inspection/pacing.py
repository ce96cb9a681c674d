"""Measures how fast actors collect samples when they never wait for a learner."""

import time
from dataclasses import dataclass

from rollbench.actors.collector import Collector
from rollbench.core.metrics.timers import Usage


@dataclass(frozen=True)
class FlatOut:
    """A trial in which an actor collects at full speed for `seconds`, and reports its usage.

    Every actor warms up until the wall-clock time `start`, so that all are timed simultaneously.
    """

    start: float
    seconds: float

    def __call__(self, collector: Collector) -> Usage:
        warm = _collect_until(collector, self.start)
        return _collect_until(collector, time.time() + self.seconds) - warm


def _collect_until(collector: Collector, end: float) -> Usage:
    """Collect rollouts until the wall-clock time `end`, and return the actor's cumulative usage."""
    while True:
        usage = collector.collect(lambda: time.time() < end).usage
        if time.time() >= end:
            return usage
