import numpy as np
import pytest

from rollbench.analysis.statistics import estimate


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
