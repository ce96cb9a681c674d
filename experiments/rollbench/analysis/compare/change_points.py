"""Detects change points in a series of rates: lasting shifts in level, not noise or outliers."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

LASTING = 3  # A level must last for this many runs, both before and after a change point.
LEAST_STEP = 0.05  # The smallest relative change that is reported.

# Each segment is penalized by this factor × the noise variance × ln(number of runs + 10).
_PENALTY = 6
_LEAST_NOISE = 0.01


def change_points(rates: Sequence[float]) -> dict[int, float]:
    """Find the change points in a series of rates, by penalized least squares on their logs.

    Returns a dict from the index of the first run after each change to the ratio of the median rate
    after it to the median rate before it.
    """
    if len(rates) < 2 * LASTING:
        return {}
    logs = np.log(rates)
    # Estimate the noise from differences of consecutive runs, which a change point hardly affects.
    # For normal noise, σ = 1.048 × the median absolute difference.
    noise = max(_LEAST_NOISE, 1.048 * float(np.median(np.abs(np.diff(logs)))))
    edges = _partition(_without_outliers(logs), _PENALTY * noise**2 * math.log(len(logs) + 10))
    while True:
        levels = [np.median(logs[start:end]) for start, end in pairwise(edges)]
        ratios = np.exp(np.diff(levels))
        if (sizes := np.abs(ratios - 1)).min(initial=1) >= LEAST_STEP:
            return dict(zip(edges[1:-1], ratios.tolist(), strict=True))
        del edges[1 + sizes.argmin()]


def _without_outliers(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Apply a running median, which removes excursions shorter than `LASTING` runs.

    Unlike a running mean, it keeps a lasting change sharp.
    """
    width = 2 * LASTING - 1
    padded = np.pad(values, LASTING - 1, "median", stat_length=width)
    return np.asarray(np.median(sliding_window_view(padded, width), axis=1))


def _partition(values: NDArray[np.float64], penalty: float) -> list[int]:
    """Split a series into segments of constant level, and return the boundary indices.

    Dynamic programming minimizes the total squared error plus `penalty` for each segment. The
    boundaries include 0 and the length of the series.
    """
    sums = np.append(0, np.cumsum(values - values.mean()))
    costs, starts = np.full(len(sums), np.inf), np.zeros(len(sums), int)
    costs[0] = 0
    for end in range(LASTING, len(sums)):
        count = end - LASTING + 1
        # A segment's squared error is Σx² − (Σx)² ÷ n. The total of Σx² is the same for every
        # partition, so it is left out.
        options = costs[:count] - (sums[end] - sums[:count]) ** 2 / (end - np.arange(count))
        starts[end] = options.argmin()
        costs[end] = options[starts[end]] + penalty
    edges = [len(values)]
    while edges[0]:
        edges.insert(0, int(starts[edges[0]]))
    return edges
