"""Finds the lasting steps in a series of rates, and passes over noise and lone outliers."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

LASTING = 3  # runs, on each side of a step
LEAST_STEP = 0.05

_PENALTY = 6  # times the noise's variance and the log of the length
_LEAST_NOISE = 0.01


def steps(rates: Sequence[float]) -> dict[int, float]:
    """The index of the first run after each step, and the median after ÷ the median before."""
    if len(rates) < 2 * LASTING:
        return {}
    logs = np.log(rates)
    # From neighbours' differences, which a step hardly moves. For normal noise this is its σ.
    noise = max(_LEAST_NOISE, 1.048 * float(np.median(np.abs(np.diff(logs)))))
    edges = _partition(_without_outliers(logs), _PENALTY * noise**2 * math.log(len(logs) + 10))
    while True:
        levels = [np.median(logs[start:end]) for start, end in pairwise(edges)]
        ratios = np.exp(np.diff(levels))
        if (sizes := np.abs(ratios - 1)).min(initial=1) >= LEAST_STEP:
            return dict(zip(edges[1:-1], ratios.tolist(), strict=True))
        del edges[1 + sizes.argmin()]


def _without_outliers(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """A running median, which keeps a step sharp and removes what lasts under `LASTING` runs."""
    width = 2 * LASTING - 1
    padded = np.pad(values, LASTING - 1, "median", stat_length=width)
    return np.asarray(np.median(sliding_window_view(padded, width), axis=1))


def _partition(values: NDArray[np.float64], penalty: float) -> list[int]:
    """The edges of the level stretches with the least squared error, at `penalty` for each."""
    sums = np.append(0, np.cumsum(values - values.mean()))
    costs, starts = np.full(len(sums), np.inf), np.zeros(len(sums), int)
    costs[0] = 0
    for end in range(LASTING, len(sums)):
        count = end - LASTING + 1
        # The values' own squares add up to the same however they are divided.
        options = costs[:count] - (sums[end] - sums[:count]) ** 2 / (end - np.arange(count))
        starts[end] = options.argmin()
        costs[end] = options[starts[end]] + penalty
    edges = [len(values)]
    while edges[0]:
        edges.insert(0, int(starts[edges[0]]))
    return edges
