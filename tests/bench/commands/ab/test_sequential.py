"""Tests the sequential t-test of `ab`, and the alternating slices that form its pairs."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

from rollbench.analysis.compare.comparison import SIGNIFICANCE
from rollbench.analysis.compare.paired import conclude, doubts, is_clear
from rollbench.analysis.statistics import overall, sequential
from rollbench.bench.commands.ab.thread_clock import ClockReading
from rollbench.bench.commands.ab.turns import Turns
from rollbench.results.ab import AbResult, Effort, Pair, ScopeVerdict, Version


def pairs(random, count, slower=1.0, noise=0.05):
    """Return paired timings of uneven size, from a machine whose speed varies twofold."""
    samples, speed = random.integers(50, 150, count), random.uniform(1, 2, count)
    return [
        np.column_stack([samples, samples * cost / speed * random.lognormal(0, noise, count)])
        for cost in (1, slower)
    ]


def test_the_ratio_is_that_of_the_totals_and_has_no_test_at_first():
    assert overall([(10, 1), (10, 4)]).median == 4
    assert sequential([(10, 1), (30, 1)], [(10, 1), (10, 4)]) == (pytest.approx(0.2), None)


def test_the_p_value_is_one_over_the_t_tests_bayes_factor():
    base, new = [(1, 1)] * 9, [(1, 1 + 1e-5 * x) for x in (3, 1, 4, 1, 5, 9, 2, 6, -1)]
    t = stats.ttest_1samp([seconds - 1 for _, seconds in new], 0).statistic
    mixed, _ = integrate.quad(lambda d: stats.nct.pdf(t, 8, 3 * d) * stats.norm.pdf(d), -3, 5)
    assert sequential(base, new)[1].p_value == pytest.approx(stats.t.pdf(t, 8) / mixed, rel=1e-3)


def test_the_interval_ends_where_the_p_value_is_five_per_cent():
    base, new = pairs(np.random.default_rng(0), 20)
    for bound in ("low", "high"):
        shifted = new * [1, getattr(sequential(base, new)[1], bound)]
        assert sequential(base, shifted)[1].p_value == pytest.approx(0.05)


@pytest.mark.parametrize(("slower", "least", "most"), [(1.0, 0, 4), (1.1, 200, 200)])
def test_looking_after_every_pair_keeps_the_error_rates(slower, least, most):
    random, alarms = np.random.default_rng(1), 0
    for _ in range(200):
        base, new = pairs(random, 60, slower)
        tests = (sequential(base[:n], new[:n])[1] for n in range(1, 61))
        alarms += any(test and test.p_value < SIGNIFICANCE for test in tests)
    assert least <= alarms <= most


@pytest.mark.parametrize(
    ("paused", "set_aside", "change"),
    [([], 0, "no change"), ([7, 31], 2, "no change"), (range(0, 80, 3), 3, "slower")],
)
def test_a_lone_pause_is_set_aside_and_a_cost_that_recurs_is_not(paused, set_aside, change):
    base, new = pairs(np.random.default_rng(0), 80, noise=0.02)
    new[list(paused), 1] *= 2
    result = AbResult.model_construct(
        base=Version(name="a"), new=Version(name="b"), threshold=0.05, seconds=30
    )
    for rows in zip(base, new, strict=True):
        old, now = (Effort(samples=samples, seconds=seconds) for samples, seconds in rows)
        result.pairs.append(Pair(base=old, new=now, whole=True))
    conclude(result)
    assert (sum(pair.set_aside for pair in result.pairs), result.change) == (set_aside, change)


@pytest.mark.parametrize(
    ("launches", "change", "counted"),
    [
        ([1.1, 1.1], "slower", {0, 1}),
        ([1.12, 1], "inconclusive", {0, 1}),
        ([1.12, 1, 1], "no change", {1, 2}),
        ([1.1, 0.7, 1.1], "slower", {0, 2}),
    ],
)
def test_a_process_that_is_slow_by_chance_is_outvoted(launches, change, counted):
    random = np.random.default_rng(0)
    result = AbResult.model_construct(base=Version(name="a"), new=Version(name="b"), threshold=0.05)
    for launch, slower in enumerate(launches):
        for rows in zip(*pairs(random, 20, slower, noise=0.02), strict=True):
            old, now = (Effort(samples=samples, seconds=seconds) for samples, seconds in rows)
            result.pairs.append(Pair(base=old, new=now, whole=True, launch=launch))
    conclude(result)
    assert result.change == change
    assert {pair.launch for pair in result.pairs if not pair.set_aside} == counted


def concluded(pause=0.0, **fields):
    """Return the result for two equally fast versions, where NEW may have paused once."""
    base, new = pairs(np.random.default_rng(0), 80, noise=0.02)
    new[40, 1] += pause * new[:, 1].sum()
    versions = {"base": Version(name="a"), "new": Version(name="b")}
    result = AbResult.model_construct(threshold=0.05, seconds=30, **versions, **fields)
    for rows in zip(base, new, strict=True):
        old, now = (Effort(samples=samples, seconds=seconds, steps=50) for samples, seconds in rows)
        result.pairs.append(Pair(base=old, new=now, whole=True))
    conclude(result)
    return result


def test_only_identical_code_is_cleared_before_the_budget_is_spent():
    identical, edited = concluded(), concluded(changed_files=["env.py"])
    assert identical.change == edited.change == "no change"
    assert is_clear(identical) and not is_clear(edited)


def test_one_long_pause_in_changed_code_is_not_put_down_to_the_machine():
    assert concluded(pause=0.2).change == "no change"
    assert concluded(pause=0.005, changed_files=["env.py"]).change == "no change"
    result = concluded(pause=0.2, changed_files=["env.py"])
    assert result.change == "inconclusive"
    assert "rare pause. The run saw 4,000 steps" in doubts(result)[0]


@pytest.mark.parametrize(
    "doubt",
    [
        {"unexercised": {"train.py": []}},
        {"unwatched": ["worker.py"]},
        {"earlier_scopes": [ScopeVerdict(scope="env", change="inconclusive", seconds=1)]},
    ],
)
def test_equal_rates_are_inconclusive_while_a_change_is_unaccounted_for(doubt):
    assert concluded(**doubt).change == "inconclusive"


class Machine:
    """A fake machine that runs fixed-length episodes, and slows threefold in ten seconds."""

    now = 0.0

    def side(self, cost, length):
        age = 0

        def take(steps, episodes):
            nonlocal age
            effort = Effort()
            for _ in range(steps):
                seconds, age = cost * (1 + self.now / 5), (age + 1) % length
                self.now += seconds
                effort += Effort(seconds=seconds, samples=1, episodes=int(age == 0))
                if episodes is not None and effort.episodes >= episodes:
                    return effort, True
            return effort, False

        return take

    def turns(self, *sides):
        turns = Turns([self.side(*each) for each in sides], 1, lambda: self.now)
        turns.warm_up()
        turns.pair(0.3, 4)
        return turns


def test_pairs_hold_the_same_whole_episodes_and_cancel_drift():
    turns = Machine().turns((1e-3, 170), (1.1e-3, 170))
    for _ in range(5):
        pair = turns.pair(0.3, 4)
        assert pair.whole
        assert pair.base.samples == pair.new.samples == 170 * pair.new.episodes
        assert pair.new.seconds / pair.base.seconds == pytest.approx(1.1, rel=1e-3)


def test_each_side_ends_with_an_episode_of_its_own():
    pair = Machine().turns((1e-3, 70), (1e-3, 110)).pair(0.3, 4)
    assert (pair.base.samples % 70, pair.new.samples % 110, pair.whole) == (0, 0, True)


def test_an_episode_that_never_ends_is_cut():
    pair = Machine().turns((1e-3, math.inf), (1e-3, math.inf)).pair(0.3, 1)
    assert not pair.whole
    assert pair.base.samples == pair.new.samples
    assert pair.base.seconds + pair.new.seconds == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize(("before", "after", "own"), [(5, 5, 1), (5, 6, 7), (0, 0, 7)])
def test_own_time_is_cpu_time_only_if_the_thread_is_known_not_to_have_blocked(before, after, own):
    assert ClockReading(10, 3, 1, after).own_seconds_since(ClockReading(0, 0, 0, before)) == own
