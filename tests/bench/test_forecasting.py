"""Forecasts of a pipeline whose actors make 100 samples/s each."""

from functools import partial

import pytest

from rollbench.bench.forecasting import forecast
from rollbench.core.settings import Settings
from tests.bench.pipelines import plan, point, usage


def measured(learner=1e5, actor_cpu=1e-5, replay=1e7, **more):
    """At 1 and 2 actors, with a learner and a replay that could do these rates."""

    def at(n):
        def stage(phase, ceiling):
            busy = 100 * n / ceiling
            return usage(cpu=busy, **{phase: busy}, blocked=1 - busy)

        actors = usage(cpu=100 * n * actor_cpu, env_step=n)
        return point(actors, stage("update", learner), stage("replay", replay), n, 100 * n, **more)

    return [at(1), at(2)]


def forecast_of(points, planner=plan, **options):
    return forecast(points, 1, Settings.parse({"env": "E", "forecast": 16, **options}), planner)


@pytest.mark.parametrize(
    ("pipeline", "hardware", "rate", "bottleneck"),
    [
        ({}, {}, 1600, "env"),
        ({"learner": 700}, {}, 700, "learner"),
        ({"learner": 700}, {"forecast_learner_speedup": 2}, 1400, "learner"),
        ({"replay": 900}, {}, 900, "replay"),
        ({"actor_cpu": 0.01}, {}, 400, "cpu"),
        ({"actor_cpu": 0.01}, {"forecast_cores": 64}, 1600, "env"),
    ],
)
def test_it_sees_a_limit_that_the_sweep_never_reached(pipeline, hardware, rate, bottleneck):
    (found,), _ = forecast_of(measured(**pipeline), **hardware)
    estimate = found.samples_per_second
    assert (estimate.median, found.bottleneck) == (pytest.approx(rate, rel=0.01), bottleneck)
    assert estimate.low < rate < estimate.high


def test_without_lag_collection_and_learning_take_turns():
    (found,), _ = forecast_of(measured(learner=1600), partial(plan, max_policy_lag=0))
    assert found.samples_per_second.median == pytest.approx(800)
    assert found.bottleneck == "policy_lag"


def test_shorter_rollouts_cost_more_transport():
    def at(n):  # each call takes 0.5 s, and a rollout is 4096 ÷ n steps of 10 ms
        per_sample = 0.5 * n / 4096
        actors = usage(env_step=100 * n * 0.01, transport=100 * n * per_sample)
        return point(actors, usage(cpu=1e-3, update=1e-3, blocked=1), count=n, rate=100 * n)

    (found,), _ = forecast_of([at(1), at(2)], forecast_cores=99)
    assert found.samples_per_second.median == pytest.approx(16 / (0.01 + 0.5 / 256))


def test_it_says_what_better_hardware_would_give_and_what_it_assumes():
    _, outlook = forecast_of(measured(learner=400), forecast=64)
    assert outlook.what_if == [
        "With a learner 5× as fast, 19 actors would pay, for about 1,900 samples/s."
    ]
    assert "4 cores" in outlook.assumptions[0] and "network" in outlook.assumptions[0]


@pytest.mark.parametrize(
    ("points", "options", "reason"),
    [
        ({"drift": (1,)}, {}, "at least 2 repeats"),
        ({"drift": (0.5, 1, 2)}, {}, "vary too much"),
        ({"cores_used": 4}, {}, "out of cores"),
        ({}, {"backend": "serial"}, "serial"),
        ({}, {"forecast": 200}, "64 times the 2 measured"),
        ({}, {"forecast": 5000}, "would work"),
    ],
)
def test_it_declines_what_the_data_cannot_support(points, options, reason):
    forecasts, outlook = forecast_of(measured(**points), **options)
    assert not forecasts and reason in outlook.declined[0]


def test_actors_that_find_no_spare_core_slow_the_learner():
    # With one spare core, a load a overflows by a² ÷ (1 + a). Here a is the share k that the
    # learner keeps, and k + k² ÷ (1 + k) = 1 gives k = 1 ÷ √2.
    points = measured(learner=1000, actor_cpu=0.001)
    (crowded,), _ = forecast_of(points, forecast_cores=2)
    (roomy,), _ = forecast_of(points, forecast_cores=16)
    assert crowded.samples_per_second.median == pytest.approx(1000 / 2**0.5, rel=0.01)
    assert roomy.samples_per_second.median == pytest.approx(1000, rel=0.01)
    assert crowded.bottleneck == roomy.bottleneck == "learner"
