"""Intervals and tests for rates, which vary by factors and so are treated on a log scale."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean, median, stdev

import numpy as np

from rollbench.results.common import Estimate

CONFIDENCE = 0.95


@dataclass(frozen=True)
class RatioTest:
    ratio: float
    low: float
    high: float
    p_value: float


def estimate(values: Sequence[float]) -> Estimate:
    """The median, and a t-interval on the logs: that is, for the geometric mean."""
    if len(values) < 2 or min(values) <= 0:
        return Estimate(median=median(values), values=list(values))
    from scipy.special import stdtrit

    logs = [math.log(value) for value in values]
    half = stdtrit(len(logs) - 1, (1 + CONFIDENCE) / 2) * stdev(logs) / math.sqrt(len(logs))
    low, high = math.exp(fmean(logs) - half), math.exp(fmean(logs) + half)
    return Estimate(median=median(values), low=low, high=high, values=list(values))


def welch(base: Sequence[float], new: Sequence[float]) -> RatioTest | None:
    """Welch's two-sided test on log rates, or None without two positive rates a side."""
    if min(len(base), len(new)) < 2 or not positive([*base, *new]):
        return None
    if len(set(base)) == len(set(new)) == 1:
        ratio = new[0] / base[0]
        return RatioTest(ratio, ratio, ratio, p_value=float(ratio == 1))
    from scipy.stats import ttest_ind

    with warnings.catch_warnings(action="ignore"):  # about a side whose rates are all but equal
        test = ttest_ind(np.log(new), np.log(base), equal_var=False)
    low, high = map(math.exp, test.confidence_interval(CONFIDENCE))
    return RatioTest(geometric_mean(new) / geometric_mean(base), low, high, float(test.pvalue))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction, so that more points do not mean more false alarms."""
    corrected = [0.0] * len(p_values)
    floor = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = max(floor, min(1.0, p_values[index] * (len(p_values) - rank)))
        corrected[index] = floor
    return corrected


def positive(rates: Sequence[float]) -> bool:
    return all(0 < rate < math.inf for rate in rates)
