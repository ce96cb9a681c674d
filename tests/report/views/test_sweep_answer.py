"""The closing lines say what the figures support, and no more."""

import pytest

from rollbench.report.views.sweep_answer import answer
from rollbench.results.sweep import Outlook, Recommendation, Verdict
from tests.fakes import (
    ENV_BOUND,
    LEARNER_BOUND,
    around,
    failed,
    forecast,
    pending,
    point,
    sweep,
    to_target,
)


def text(*points, **fields):
    return "\n".join(answer(sweep(*points, **fields)))


def test_a_plateau_with_a_forecast():
    result = sweep(
        point(1, 12_000),
        point(4, 41_234, verdict=ENV_BOUND),
        point(8, 41_900, verdict=LEARNER_BOUND),
        baselines=[point(1, 13_300)],
        forecast=[forecast(64, 43_000)],
        outlook=Outlook(what_if=["What if."], declined=["Declined."], assumptions=["A.", "B."]),
    )
    assert answer(result) == [
        "Use 4 actors × 8 envs: 41,200 samples/s (40,800 to 41,600), 3.1× one process.",
        f"8 actors is no faster. {LEARNER_BOUND.evidence}",
        "Forecast: 64 actors give 43,000 samples/s (37,800 to 46,000), limited by the learner.",
        "What if.",
        "Declined.",
        "A. B.",
        ENV_BOUND.advice,
    ]


def test_the_limit_comes_from_the_first_point_past_the_choice():
    lines = text(
        point(1, 100, verdict=ENV_BOUND),
        point(2, 101, verdict=LEARNER_BOUND),
        point(4, 99),
        point(8, 60, verdict=ENV_BOUND),
    )
    assert "2 and 4 actors are no faster. 8 actors is slower. At 2 actors, the learner is" in lines


@pytest.mark.parametrize(
    ("fewer", "expected"),
    [
        (around(100), "Throughput was still rising at 4 actors, the most measured: 100% above 2"),
        (around(180, 0.3), "Throughput may have been still rising"),
    ],
)
def test_a_curve_that_is_still_rising(fewer, expected):
    lines = text(point(2, fewer), point(4, 200, verdict=ENV_BOUND))
    assert expected in lines
    assert ENV_BOUND.evidence in lines


def test_a_gain_too_small_to_matter_is_not_called_rising():
    assert "levelling off at 2 actors" in text(point(1, 94), point(2, 96), point(2, 100, envs=32))


@pytest.mark.parametrize(("baseline", "outcome"), [(200, "slower"), (99, "no faster")])
def test_one_process_is_the_headline_when_ray_does_not_beat_it(baseline, outcome):
    result = sweep(point(2, 100), baselines=[point(1, 10), point(1, baseline, envs=32)])
    first, second, *_ = answer(result)
    assert first.startswith(
        f"Use one process, with --backend serial --actors 1 --envs-per-actor 32: {baseline}"
    )
    assert second.startswith(
        f"Ray is {outcome} here. Its best choice, 2 actors × 8 envs, gives 100"
    )


@pytest.mark.parametrize("limit", ["cpu", "learner"])
def test_a_curve_is_not_called_rising_at_a_limit_that_actors_cannot_lift(limit):
    lines = text(point(2, around(180, 0.3)), point(4, 200, bottleneck=limit))
    assert "rising" not in lines
    assert "gave 11% more than 2, which may be noise. Expect little from more actors" in lines


def test_a_serial_sweep_claims_nothing_about_ray_or_scaling():
    lines = text(
        point(1, 100), point(2, 99), baselines=[point(1, 200)], config={"backend": "serial"}
    )
    assert "all in one process" in lines
    assert "Ray" not in lines
    assert "no faster" not in lines


def test_a_sweep_of_env_counts_names_the_knee():
    verdict = Verdict(evidence="The environment is the limit.", advice="Raise --envs-per-actor.")
    knee = point(1, 1000, 64, bottleneck="env", verdict=verdict, env_memory_bytes=2**21)
    assert answer(sweep(point(1, 500, 32), knee, point(1, 1020, 128)))[1] == (
        "The knee is at 64 envs: 32 give 0.50× that rate, and 128 give 1.02× that. The 64 envs and "
        "their rollout need 2.00 MiB on their device. The environment is the limit."
    )


def test_a_sweep_of_env_counts_that_still_rises_says_so():
    lines = text(point(1, 500, 32), point(1, 900, 64))
    assert "was still rising at 64 envs, the most measured: 80% above 32." in lines


def test_the_first_line_admits_that_the_choice_may_be_noise():
    first, *_ = answer(sweep(point(1, [80, 95, 110]), point(2, [90, 105, 120])))
    assert first.startswith("Use 2 actors") and "too large to rule out 1 actor × 8 envs" in first


def test_one_repeat_of_one_point():
    assert answer(sweep(point(1, [0.3184]))) == [
        "Use 1 actor × 8 envs: 0.318 samples/s (no interval).",
        "One actor count shows nothing about scaling; give --actors a list.",
    ]


def test_several_envs_per_actor_compare_the_best_at_each_count():
    lines = text(
        *(point(1, 40), point(2, 50), point(1, 100, envs=32), point(2, 101, envs=32)),
        forecast=[forecast(16, 100)],
    )
    assert "Use 1 actor × 32 envs" in lines
    assert "2 actors is no faster." in lines
    assert "Forecast: 16 actors × 8 envs give" in lines


@pytest.mark.parametrize("stored", [None, Recommendation(actors=2, envs_per_actor=8)])
@pytest.mark.parametrize(
    ("status", "phrase"),
    [("running", "has not finished"), ("interrupted", "was interrupted"), ("failed", "failed")],
)
def test_an_unfinished_sweep_says_what_is_missing(status, phrase, stored):
    lines = text(point(1, 100), failed(2), pending(4), status=status, recommendation=stored)
    assert lines.startswith("Use 1 actor")
    assert f"The sweep {phrase}, so" in lines
    assert "Failed: 2 actors × 8 envs. Not measured: 4 actors × 8 envs." in lines
    assert text(failed(2), pending(4), status=status) == (
        f"The sweep {phrase}, and no point was measured, so there is no recommendation."
    )


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        ((20, 10), "475: 2 actors × 8 envs, in 10.0 s and 80,000 samples, at a policy lag of 1.5."),
        ((10, 10), "475: 2 actors × 8 envs, in 10.0 s and 80,000 samples, at a policy lag of 1.5."),
        ((10, 20), "That is not the recommended 2 actors × 8 envs, which took 20.0 s."),
        ((10, 11), "which took 11.0 s. Their seeds' times overlap, so that may be chance."),
        ((10, None), "not the recommended 2 actors × 8 envs, where most seeds missed the target."),
        ((None, None), "a return of 475 with most of its seeds; raise --max-steps."),
    ],
)
def test_time_to_target_is_set_against_the_recommendation(seconds, expected):
    points = [point(n, 100 * n, time_to_target=to_target(seconds[n - 1])) for n in (1, 2)]
    assert text(*points, config={"target_return": 475.0}).endswith(expected)


def test_seeds_that_never_arrived_are_listed():
    lines = text(
        point(1, 100, time_to_target=to_target(9, [1])),
        point(2, 200, time_to_target=to_target(None, [0, 2])),
    )
    assert "the target: seed 1 at 1 actor × 8 envs; seeds 0 and 2 at 2 actors × 8 envs." in lines


def test_a_curve_that_is_still_straight_is_not_said_to_have_little_left():
    lines = text(point(1, 100), point(2, 193, bottleneck="cpu"))
    assert "gave 93% more than 1" in lines and "Expect little" not in lines
