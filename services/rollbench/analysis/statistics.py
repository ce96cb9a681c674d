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


def sequential(
    base: Sequence[tuple[float, float]], new: Sequence[tuple[float, float]]
) -> tuple[float, RatioTest | None]:
    """NEW ÷ BASE of the rates over paired (samples, seconds), and a test once there are enough.

    Each pair's part in the log of that ratio is found by the delta method. The test on those is the
    t-test's Bayes factor, with a unit normal prior on the effect size. With no change, that is a
    martingale, so by Ville's inequality the p-value and the interval hold however often they are
    looked at, and wherever the run stops.
    """
    before, after = np.array(base), np.array(new)
    signs = np.array([1, -1])
    log_ratio = float((np.log(after.sum(axis=0)) - np.log(before.sum(axis=0))) @ signs)
    variance = float(np.var((after / after.mean(axis=0) - before / before.mean(axis=0)) @ signs))
    n, ratio = len(base), math.exp(log_ratio)
    shrink = n / (n + 1)
    # Of mean² ÷ (mean² + variance), the value at which the factor reaches 1 ÷ (1 - CONFIDENCE).
    limit = (1 - ((1 - CONFIDENCE) ** 2 / (n + 1)) ** (1 / n)) / shrink
    if limit >= 1:
        return ratio, None
    half = math.sqrt(variance * limit / (1 - limit))
    explained = log_ratio**2 / (log_ratio**2 + variance) if log_ratio else 0.0
    p_value = min(1.0, math.sqrt(n + 1) * (1 - shrink * explained) ** (n / 2))
    return ratio, RatioTest(ratio, ratio / math.exp(half), ratio * math.exp(half), p_value)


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
