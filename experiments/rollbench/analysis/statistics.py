"""Computes confidence intervals and significance tests for rates, such as samples per second.

The noise in a rate is multiplicative, so everything is computed on the logs of the rates.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean, median, stdev

import numpy as np
from numpy.typing import NDArray

from rollbench.results.common import Estimate

CONFIDENCE = 0.95

Spans = Sequence[tuple[float, float]]  # (samples, seconds) for each timed interval.


@dataclass(frozen=True)
class RatioTest:
    """A ratio of two rates, with its 95% confidence interval and the p-value for a ratio of 1."""

    ratio: float
    low: float
    high: float
    p_value: float


def estimate(values: Sequence[float]) -> Estimate:
    """Return the median of the values, with a 95% confidence interval for their geometric mean.

    The interval is exp(m ± t · s ÷ √n), where m and s are the mean and standard deviation of the
    logs, and t is Student's quantile for n − 1 degrees of freedom. There is no interval for a
    single value, or if a value is not positive.
    """
    if len(values) < 2 or min(values) <= 0:
        return Estimate(median=median(values), values=list(values))
    from scipy.special import stdtrit

    logs = [math.log(value) for value in values]
    half = stdtrit(len(logs) - 1, (1 + CONFIDENCE) / 2) * stdev(logs) / math.sqrt(len(logs))
    low, high = math.exp(fmean(logs) - half), math.exp(fmean(logs) + half)
    return Estimate(median=median(values), low=low, high=high, values=list(values))


def welch(base: Sequence[float], new: Sequence[float]) -> RatioTest | None:
    """Compare two sets of rates with Welch's two-sided t-test on their logs.

    The ratio is that of the geometric means, `new` ÷ `base`. Returns None unless each set has at
    least two rates and all the rates are positive and finite.
    """
    if min(len(base), len(new)) < 2 or not positive([*base, *new]):
        return None
    if len(set(base)) == len(set(new)) == 1:
        ratio = new[0] / base[0]
        return RatioTest(ratio, ratio, ratio, p_value=float(ratio == 1))
    from scipy.stats import ttest_ind

    # SciPy warns of lost precision if the rates in one set are nearly identical.
    with warnings.catch_warnings(action="ignore"):
        test = ttest_ind(np.log(new), np.log(base), equal_var=False)
    low, high = map(math.exp, test.confidence_interval(CONFIDENCE))
    return RatioTest(geometric_mean(new) / geometric_mean(base), low, high, float(test.pvalue))


def overall(spans: Spans) -> Estimate:
    """Return the rate Σ samples ÷ Σ seconds of some timed intervals, with a 95% t-interval.

    The rate is stored in the estimate's `median` field.
    """
    rate, deviations = _linearized(spans)
    return estimate((rate * np.exp(deviations)).tolist()).model_copy(
        update={"median": rate, "values": []}
    )


def sequential(base: Spans, new: Spans) -> tuple[float, RatioTest | None]:
    """Return the ratio of two rates, `new` ÷ `base`, and an anytime-valid paired test of it.

    The test is None while there are too few pairs for a finite confidence interval.

    The test uses the Bayes factor B of the paired t-test, with a standard normal prior on the
    effect size. For n pairs whose log ratios have mean m and variance v, the p-value is

        1 ÷ B = √(n + 1) · (1 − n ÷ (n + 1) · m² ÷ (m² + v)) ^ (n ÷ 2)

    If the rates are equal, B is a martingale. By Ville's inequality, the p-value and the interval
    therefore stay valid however often they are computed, and whenever the run stops.
    """
    (base_rate, before), (new_rate, after) = _linearized(base), _linearized(new)
    n, ratio = len(base), new_rate / base_rate
    log_ratio, variance = math.log(ratio), float(np.var(after - before))
    shrink = n / (n + 1)
    # The value of m² ÷ (m² + v) at which the p-value falls to 1 − CONFIDENCE.
    limit = (1 - ((1 - CONFIDENCE) ** 2 / (n + 1)) ** (1 / n)) / shrink
    if limit >= 1:
        return ratio, None
    half = math.sqrt(variance * limit / (1 - limit))
    explained = log_ratio**2 / (log_ratio**2 + variance) if log_ratio else 0.0
    p_value = min(1.0, math.sqrt(n + 1) * (1 - shrink * explained) ** (n / 2))
    return ratio, RatioTest(ratio, ratio / math.exp(half), ratio * math.exp(half), p_value)


def _linearized(spans: Spans) -> tuple[float, NDArray[np.float64]]:
    """Return the rate Σ samples ÷ Σ seconds, and each interval's deviation from that rate's log.

    By the delta method, a deviation is samples ÷ mean samples − seconds ÷ mean seconds.
    """
    samples, seconds = np.array(spans).T
    return float(samples.sum() / seconds.sum()), samples / samples.mean() - seconds / seconds.mean()


def holm(p_values: Sequence[float]) -> list[float]:
    """Return p-values adjusted for multiple comparisons by the Holm–Bonferroni method."""
    corrected = [0.0] * len(p_values)
    floor = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = max(floor, min(1.0, p_values[index] * (len(p_values) - rank)))
        corrected[index] = floor
    return corrected


def positive(rates: Sequence[float]) -> bool:
    return all(0 < rate < math.inf for rate in rates)
