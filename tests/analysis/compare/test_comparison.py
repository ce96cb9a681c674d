"""Tests the verdicts of `compare`, their error rates, and its handling of incomplete sweeps."""

import math
from dataclasses import replace

import numpy as np
import pytest

from rollbench.analysis.compare.comparison import compare
from rollbench.analysis.compare.differences import speed_settings
from rollbench.core.errors import BadInput
from rollbench.results import store
from tests.fakes import around, failed, machine, pending, point, sweep, train
from tests.jobs import job


def change(base, new, **options):
    return compare(sweep(point(1, base)), sweep(point(1, new)), **options).points[0].change


def test_a_slowdown_that_is_significant_alone_may_not_be_among_many_points():
    base, new = around(100, 0.06), around(89, 0.06)
    assert change(base, new) == "slower"
    others = [point(actors, 100) for actors in range(2, 9)]
    assert not compare(sweep(point(1, base), *others), sweep(point(1, new), *others)).regressed


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (around(80), "slower"),
        (around(120), "faster"),
        (around(100), "no change"),
        (around(97), "no change"),  # significant, but within the threshold
        (around(95.5), "inconclusive"),  # significant, and perhaps beyond it
        (around(100, 0.3), "inconclusive"),
        (around(85, 0.3), "inconclusive"),
    ],
)
def test_a_change_needs_both_significance_and_size(new, expected):
    assert change(around(100), new) == expected


def test_the_threshold_is_settable_and_checked():
    assert change(100, 97, threshold=0.02) == "slower"
    assert change(100, 80, threshold=0.25) == "no change"
    for threshold in (-0.1, 5, math.nan):
        with pytest.raises(BadInput, match="fraction"):
            change(100, 100, threshold=threshold)


@pytest.mark.parametrize(
    ("new", "expected"),
    [([100] * 3, "no change"), ([99] * 3, "no change"), ([50] * 3, "slower"), (50, "slower")],
)
def test_zero_variance(new, expected):
    assert change([100] * 3, new) == expected


def test_one_repeat_is_inconclusive_however_large_the_change():
    comparison = compare(sweep(point(1, 100)), sweep(point(1, [10])))
    (only,) = comparison.points
    assert (only.change, only.low, only.p_value) == ("inconclusive", None, None)
    assert only.ratio == pytest.approx(0.1, rel=0.01)
    assert "NEW has one repeat" in comparison.warnings[0]


@pytest.mark.parametrize(
    ("noise", "factor", "allowed"),
    [
        (0.02, 1.0, (0, 0.05)),
        (0.05, 1.0, (0, 0.05)),
        (0.20, 1.0, (0, 0.05)),
        (0.02, 0.8, (0.95, 1)),
        (0.05, 0.8, (0.95, 1)),
    ],
)
def test_error_rates_over_three_points_of_five_repeats(noise, factor, allowed):
    random = np.random.default_rng(1)

    def simulated(scale):
        rates = random.lognormal(0, noise, (3, 5)) * scale
        return sweep(*(point(n + 1, row.tolist()) for n, row in enumerate(rates)))

    alarms = [compare(simulated(1), simulated(factor)).regressed for _ in range(200)]
    assert allowed[0] <= np.mean(alarms) <= allowed[1]


@pytest.mark.parametrize(
    ("base", "new", "status", "regressed"),
    [
        (point(2, 200), failed(2), "complete", True),
        (point(2, 200), point(2, 200, status="failed"), "complete", True),
        (point(2, 200), point(2, [0, 0]), "complete", True),
        (point(2, 200), pending(2), "failed", True),
        (point(2, 200), pending(2), "interrupted", False),
        (failed(2), point(2, 200), "complete", False),
        (failed(2), failed(2), "complete", False),
    ],
)
def test_a_point_without_a_figure_never_passes_silently(base, new, status, regressed):
    comparison = compare(sweep(point(1, 100), base), sweep(point(1, 100), new, status=status))
    assert comparison.regressed is regressed
    assert comparison.points[1].change == ("failed" if regressed else "inconclusive")
    assert any("has no measured rate at 2 actors" in warning for warning in comparison.warnings)


def test_points_are_matched_by_actors_and_envs_and_the_rest_listed():
    comparison = compare(
        sweep(point(1, 100), point(2, 200), point(2, 900, envs=32)),
        sweep(point(4, 400), point(2, 900, envs=32), point(1, 100)),
    )
    assert [each.change for each in comparison.points] == ["no change", "no change"]
    assert (comparison.only_in_base, comparison.only_in_new) == ([(2, 8)], [(4, 8)])


def test_what_cannot_be_compared_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match="no point in common: BASE has 1 actor × 8 envs"):
        compare(sweep(point(1, 100)), sweep(point(2, 100)))
    with pytest.raises(BadInput, match="NEW is a train result"):
        compare(sweep(point(1, 100)), store.save(train(), tmp_path))


def test_a_result_does_not_differ_from_its_stored_self(tmp_path):
    result = sweep(point(1, 100), config={"hidden": (64, 64)})
    comparison = compare(result, store.save(result, tmp_path))
    assert (comparison.differences, comparison.warnings) == ([], [])


@pytest.mark.parametrize(
    ("fields", "name", "warning"),
    [
        ({"machine": machine(cpu="Other")}, "machine.cpu", "machines differ"),
        ({"machine": machine(memory_bytes=2**30)}, "machine.memory_bytes", "machines differ"),
        (
            {"machine": machine(versions=machine().versions | {"torch": "3"})},
            "machine.versions.torch",
            "machines differ",
        ),
        ({"threads": {"actors": 1, "replay": 1, "learner": 4}}, "threads.learner", "thread"),
        ({"config": {"epochs": 1}}, "config.epochs", "settings differ"),
        ({"config": {"label": "nightly"}}, "config.label", None),
        ({"machine": machine(commit="def5678")}, "machine.commit", None),
        ({"machine": machine(memory_bytes=32 * 2**30 - 4096)}, "machine.memory_bytes", None),
    ],
)
def test_differences_are_shown_and_those_that_matter_warned_of(fields, name, warning):
    comparison = compare(sweep(point(1, 100)), sweep(point(1, 100), **fields))
    assert [(d.name, d.affects_speed) for d in comparison.differences] == [(name, bool(warning))]
    assert [warning in text for text in comparison.warnings] == ([True] if warning else [])


def test_unlike_conditions_at_a_point_are_warned_of():
    new = point(1, 100, status="degraded", oversubscribed=True, rollout_length=16)
    assert compare(sweep(point(1, 100)), sweep(new)).warnings == [
        "NEW was degraded by an actor restart at 1 actor × 8 envs.",
        "Only NEW was oversubscribed at 1 actor × 8 envs.",
        "The rollout lengths differ at 1 actor × 8 envs.",
    ]


def test_a_result_from_before_central_inference_ran_it_in_the_actors():
    old, new = sweep(point(2, 100)), sweep(point(2, 100))
    old.config.pop("inference", None)
    new.config |= {"inference": "actor", "inference_threads": None}
    assert not compare(old, new).differences
    assert speed_settings("sweep", old.config) == speed_settings("sweep", new.config)
    new.config["inference"] = "central"
    (found,) = compare(old, new).differences
    assert (found.name, found.affects_speed) == ("config.inference", True)


def test_a_point_whose_inference_mode_changed_is_named():
    sizing = job("Synthetic-v0", actors=2).sizing
    old, own = sweep(point(2, 100)), sweep(point(2, 100, sizing=sizing))
    served = sweep(point(2, 100, sizing=replace(sizing, inference="central")))
    assert not compare(old, own).warnings
    assert compare(own, served).warnings == [
        "Inference ran in the actors in BASE and centrally in NEW at 2 actors × 8 envs."
    ]
