"""Intervals for rates, which vary by factors and so are treated on a log scale."""

import math
from collections.abc import Sequence
from statistics import fmean, median, stdev

from rollbench.bench.result import Estimate

CONFIDENCE = 0.95


def estimate(values: Sequence[float]) -> Estimate:
    """The median, and a t-interval on the logs: that is, for the geometric mean."""
    if len(values) < 2 or min(values) <= 0:
        return Estimate(median=median(values), values=list(values))
    from scipy.special import stdtrit

    logs = [math.log(value) for value in values]
    half = stdtrit(len(logs) - 1, (1 + CONFIDENCE) / 2) * stdev(logs) / math.sqrt(len(logs))
    low, high = math.exp(fmean(logs) - half), math.exp(fmean(logs) + half)
    return Estimate(median=median(values), low=low, high=high, values=list(values))
