"""Decides how long the inference server waits for more requests before it runs a batch."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rollbench.actors.inference.buffers import Subscription
from rollbench.core.models.policy import BatchNetwork, PolicySpec

_FIXED_SHARE = 0.1  # a batch is large enough once the fixed cost is this share of its rows' cost
_TIMINGS, _TIMING_SECONDS = 7, 0.3


@dataclass(frozen=True)
class CallCost:
    """The seconds that one call of a network takes, as `fixed + per_row × rows`."""

    fixed: float
    per_row: float

    @classmethod
    def measure(cls, network: BatchNetwork, spec: PolicySpec, rows: int) -> "CallCost":
        """Time a network on one row and on `rows` rows, and draw a line through the two."""
        one, many = (seconds_per_call(network, spec, count) for count in (1, max(2, rows)))
        per_row = max(0.0, (many - one) / (max(2, rows) - 1))
        return cls(max(0.0, one - per_row), per_row)

    def wait_until(self, began: float, rows: int, expected: Iterable[float]) -> float:
        """Return the time until which a batch that has `rows` rows should wait for more.

        A request that joins this batch saves the fixed cost of another call. So the batch waits for
        at most that long from when it `began`, and only if some actor is `expected` by then. It
        does not wait once it is so large that the fixed cost hardly matters.
        """
        deadline = began + self.fixed
        is_small = _FIXED_SHARE * self.per_row * rows < self.fixed
        return deadline if is_small and min(expected, default=math.inf) < deadline else began


def seconds_per_call(network: BatchNetwork, spec: PolicySpec, rows: int) -> float:
    """Return the least time of a few calls of a network, after one call to warm it up."""
    observations, states = (np.zeros(*each) for each in Subscription(spec, rows).layout[:2])
    timings: list[float] = []
    while len(timings) < 2 or (len(timings) <= _TIMINGS and sum(timings[1:]) < _TIMING_SECONDS):
        began = time.perf_counter()
        network(observations, states if spec.memory else None)
        timings.append(time.perf_counter() - began)
    return min(timings[1:])
