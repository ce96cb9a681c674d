"""Tests the rule that recommends a configuration, and its warnings about noise."""

import pytest

from rollbench.analysis.recommendation import recommend
from tests.fakes import around, failed, pending, point


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([point(8, 1000), point(4, 950), point(2, 600)], (4, 8)),
        ([point(8, 1000), point(4, 949), point(2, 600)], (8, 8)),
        ([point(2, 1000, envs=2), point(1, 990, envs=64), point(1, 970, envs=32)], (1, 32)),
        ([point(1, 100), failed(2), pending(4), point(8, 900, status="failed")], (1, 8)),
        ([point(1, 100), point(2, 200, status="degraded")], (2, 8)),
    ],
)
def test_the_smallest_measured_point_within_five_percent_wins(points, expected):
    choice, _ = recommend(points, [])
    assert (choice.actors, choice.envs_per_actor, choice.baseline_ratio) == (*expected, None)


def test_nothing_measured_recommends_nothing():
    assert recommend([failed(1), pending(2)], [point(1, 100)]) == (None, [])


def test_the_ratio_is_of_the_chosen_point_to_the_best_baseline():
    baselines = [point(1, 100), point(1, 240, envs=32), failed(1, envs=64)]
    choice, _ = recommend([point(2, 960), point(4, 1000)], baselines)
    assert choice.baseline_ratio == pytest.approx(4.0)


def test_a_quiet_plateau_has_no_warning():
    points = [point(n, around(rate, 0.025)) for n, rate in {1: 500, 2: 990, 4: 1000}.items()]
    assert recommend(points, [point(1, 400)])[1] == []


@pytest.mark.parametrize(
    ("smaller", "chosen", "rival"), [(930, "4 actors", "2 actors"), (970, "2 actors", "4 actors")]
)
def test_intervals_that_leave_the_choice_open_name_the_rival(smaller, chosen, rival):
    points = [point(1, 500), point(2, around(smaller, 0.06)), point(4, around(1000, 0.06))]
    (warning,) = recommend(points, [])[1]
    assert f"{rival} × 8 envs could be the right choice instead of {chosen}" in warning
    assert "--repeats" in warning


def test_a_wide_spread_is_warned_of_even_when_the_choice_is_clear():
    points = [point(1, [85, 100, 115, 85, 115]), point(2, 1000)]
    (warning,) = recommend(points, [point(1, [80, 100, 120])])[1]
    assert "15% at 1 actor × 8 envs and 20% at the baseline" in warning
    assert "--seconds" in warning


def test_one_repeat_is_warned_of():
    (warning,) = recommend([point(1, [100]), point(2, [101])], [])[1]
    assert warning.startswith("One repeat gives no confidence interval")
    (warning,) = recommend([point(1, 100), point(2, [200])], [])[1]
    assert warning.startswith("One repeat at 2 actors × 8 envs")
