"""Tests the confidence intervals and significance tests against worked numbers."""

import numpy as np
import pytest

from rollbench.analysis.statistics import estimate, holm, welch


def test_the_interval_matches_a_worked_one():
    # The logs are ln 200 and ln 2 either side of it, and t at 2 degrees of freedom is 4.3027.
    found, factor = estimate([400, 100, 200]), 2 ** (4.3027 / 3**0.5)
    assert (found.median, found.values) == (200, [400, 100, 200])
    assert (found.low, found.high) == pytest.approx((200 / factor, 200 * factor), rel=1e-4)


def test_one_value_has_no_interval():
    assert (estimate([5]).low, estimate([5]).high) == (None, None)


def test_the_interval_covers_the_truth_95_times_in_100():
    samples = np.random.default_rng(0).lognormal(0, 0.2, (2000, 5))
    covered = [each.low < 1 < each.high for each in map(estimate, samples.tolist())]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize(
    ("base_logs", "new_logs", "difference", "standard_error"),
    [([0, 2], [3, 5], 3, 2**0.5), ([0, 0, 0, 0], [1, 2, 3], 2, 3**-0.5)],
)
def test_welch_on_worked_numbers(base_logs, new_logs, difference, standard_error):
    # Both cases have 2 degrees of freedom. A pooled test would give the second case 5.
    # With 2, the two-sided p-value is 1 − t ÷ √(t² + 2), and the 97.5% quantile is 4.30265.
    t, half = difference / standard_error, 4.30265 * standard_error
    test = welch(np.exp(base_logs).tolist(), np.exp(new_logs).tolist())
    assert test.p_value == pytest.approx(1 - t / (t**2 + 2) ** 0.5)
    assert np.log([test.low, test.ratio, test.high]) == pytest.approx(
        [difference - half, difference, difference + half], abs=1e-4
    )


def test_holm_on_worked_numbers():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.7, 0.6]) == [1.0, 1.0]
