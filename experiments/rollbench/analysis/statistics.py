"""Intervals and tests for rates, which vary by factors and so are treated on a log scale."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean, median, stdev

import numpy as np
from numpy.typing import NDArray

from rollbench.results.common import Estimate

CONFIDENCE = 0.95

Spans = Sequence[tuple[float, float]]  # samples, and the seconds that they took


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


def overall(spans: Spans) -> Estimate:
    """All the samples over all the seconds, in place of a median, with a t-interval."""
    rate, deviations = _linearized(spans)
    return estimate((rate * np.exp(deviations)).tolist()).model_copy(
        update={"median": rate, "values": []}
    )


def sequential(base: Spans, new: Spans) -> tuple[float, RatioTest | None]:
    """NEW ÷ BASE of the rates over paired spans, and a test once there are enough.

    The test is the paired t-test's Bayes factor, with a unit normal prior on the effect size. With
    no change, that is a martingale, so by Ville's inequality the p-value and the interval hold
    however often they are looked at, and wherever the run stops.
    """
    (base_rate, before), (new_rate, after) = _linearized(base), _linearized(new)
    n, ratio = len(base), new_rate / base_rate
    log_ratio, variance = math.log(ratio), float(np.var(after - before))
    shrink = n / (n + 1)
    # Of mean² ÷ (mean² + variance), the value at which the factor reaches 1 ÷ (1 - CONFIDENCE).
    limit = (1 - ((1 - CONFIDENCE) ** 2 / (n + 1)) ** (1 / n)) / shrink
    if limit >= 1:
        return ratio, None
    half = math.sqrt(variance * limit / (1 - limit))
    explained = log_ratio**2 / (log_ratio**2 + variance) if log_ratio else 0.0
    p_value = min(1.0, math.sqrt(n + 1) * (1 - shrink * explained) ** (n / 2))
    return ratio, RatioTest(ratio, ratio / math.exp(half), ratio * math.exp(half), p_value)


def _linearized(spans: Spans) -> tuple[float, NDArray[np.float64]]:
    """The overall rate, and each span's deviation from its log, by the delta method."""
    samples, seconds = np.array(spans).T
    return float(samples.sum() / seconds.sum()), samples / samples.mean() - seconds / seconds.mean()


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
