"""Tests forecasts for a pipeline whose actors make 100 samples/s each."""

import random
from functools import partial

import pytest

from rollbench.analysis.forecast.ceilings import Cores, Hardware
from rollbench.analysis.forecast.forecasting import ForecastModel, Question, forecast
from rollbench.analysis.forecast.inputs import forecast_inputs
from rollbench.core.metrics.measurements import HostLoad
from rollbench.core.metrics.survey import Link, Queueing
from tests.pipelines import measured, plan, point, swept, usage


@pytest.fixture(autouse=True)
def actors_idle_for_free(request, monkeypatch):
    """Remove the actors' idle CPU cost, so that the expected rates are round numbers."""
    if "idle" not in request.node.name:
        monkeypatch.setattr("rollbench.analysis.forecast.costs._IDLE_ACTOR", 0)


def waiting(rates, hosts=lambda actors, rate: [HostLoad("here", 4, 0, actors, True)]):
    """Return points with these rates, whose actors spend all their time waiting for the env."""
    idle = usage(update=1e-4, blocked=1)
    return [
        point(usage(env_step=n), idle, count=n, rate=rate, hosts=hosts(n, rate))
        for n, rate in rates.items()
    ]


def forecast_of(points, planner=plan, queueing=None, link=None, **options):
    cores = [options["forecast_cores"]] if "forecast_cores" in options else []
    question = Question([options.get("forecast", 16)], cores, options.get("speedup", 1))
    sizing = planner({"actors": 1}, backend=options.get("backend")).sizing
    return forecast(swept(points, sizing, queueing=queueing, link=link), question)


def rate_of(*arguments, **options):
    (found,), _ = forecast_of(*arguments, **options)
    return found.samples_per_second.median


LINEAR = {1: 100, 2: 200, 4: 400}


@pytest.mark.parametrize(
    ("pipeline", "hardware", "rate", "bottleneck"),
    [
        ({}, {}, 1600, "env"),
        ({"learner": 700}, {}, 700, "learner"),
        ({"learner": 700}, {"speedup": 2}, 1400, "learner"),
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


@pytest.mark.parametrize("actor_cpu", [1e-5, 0.001, 0.01])
def test_actors_far_beyond_what_a_slow_learner_can_use_do_not_lower_its_rate(actor_cpu):
    assert rate_of(measured(learner=250, actor_cpu=actor_cpu), forecast=64, forecast_cores=16) == (
        pytest.approx(250, rel=0.01)
    )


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
    assert found.samples_per_second.median == pytest.approx(16 / (0.01 + 0.5 / 256), rel=1e-3)


def test_it_says_what_better_hardware_would_give_and_what_it_assumes():
    _, outlook = forecast_of(measured(learner=400), forecast=64)
    assert outlook.what_if == [
        "With a learner 5× as fast, 64 actors would give about 2,000 samples/s, "
        "and 19 actors nearly as much."
    ]
    assert "4 cores" in outlook.assumptions[0] and "network" in outlook.assumptions[0]


@pytest.mark.parametrize(
    ("points", "options", "reason"),
    [
        ({"drift": (1,)}, {}, "at least 2 repeats"),
        ({"drift": (0.5, 1, 2)}, {}, "vary too much"),
        ({}, {"backend": "serial"}, "serial"),
        ({}, {"forecast": 200}, "64 times the 2 actors measured"),
        ({}, {"forecast": 5000}, "would work"),
    ],
)
def test_it_declines_what_the_data_cannot_support(points, options, reason):
    forecasts, outlook = forecast_of(measured(**points), **options)
    assert not forecasts and reason in outlook.declined[0]


def test_it_declines_more_cores_if_every_point_was_out_of_them():
    forecasts, outlook = forecast_of(measured(cores_used=4)[1:], forecast_cores=64)
    assert not forecasts and "out of cores" in outlook.declined[0]


def test_actors_that_find_no_spare_core_slow_the_learner():
    # With one spare core, a load a overflows by a² ÷ (1 + a). Here a is the share k that the
    # learner keeps, and k + k² ÷ (1 + k) = 1 gives k = 1 ÷ √2.
    points = measured(learner=1000, actor_cpu=0.001)
    (crowded,), _ = forecast_of(points, forecast_cores=2)
    (roomy,), _ = forecast_of(points, forecast_cores=16)
    assert crowded.samples_per_second.median == pytest.approx(1000 / 2**0.5, rel=0.01)
    assert roomy.samples_per_second.median == pytest.approx(1000, rel=0.01)
    assert crowded.bottleneck == roomy.bottleneck == "learner"


@pytest.mark.parametrize(("per_sample", "background", "rate"), [(0.005, 0, 800), (0, 1.5, 1600)])
def test_a_server_on_the_same_host_costs_cores_and_an_unrelated_program_does_not_grow(
    per_sample, background, rate
):
    def hosts(actors, rate):
        return [HostLoad("here", 4, background + per_sample * rate, actors, True)]

    assert rate_of(waiting(LINEAR, hosts)) == pytest.approx(rate, rel=0.02)


def test_a_sweep_that_is_out_of_cores_forecasts_no_more_on_the_same_cores():
    def hosts(actors, rate):
        return [HostLoad("here", 2, 2 * rate / 950, actors, True)]

    (found,), _ = forecast_of(waiting({1: 400, 2: 760, 4: 930, 8: 950}, hosts))
    assert found.samples_per_second.median == pytest.approx(950, rel=0.01)
    assert found.bottleneck == "cpu"


@pytest.mark.parametrize(("machines", "cores"), [("aa", 4), ("ab", 8)])
def test_containers_on_one_machine_share_its_cores(machines, cores):
    def hosts(actors, rate):
        used = 0.008 * rate * 4 / cores
        return [
            HostLoad(str(i), 4, used, actors, not i, each, 4) for i, each in enumerate(machines)
        ]

    assert rate_of(waiting(LINEAR, hosts), forecast=64) == pytest.approx(cores / 0.008, rel=0.01)


def test_hyperthreads_are_not_cores():
    def hosts(actors, rate):
        return [HostLoad("here", 16, 0.01 * rate, actors, True, threads_per_core=2)]

    (found,), outlook = forecast_of(waiting(LINEAR, hosts))
    assert found.samples_per_second.median == pytest.approx(800 * 1.15, rel=0.01)
    assert "16 hyperthreads on 8 cores" in outlook.assumptions[0]


@pytest.mark.parametrize(("held", "error", "rate"), [(0.002, 1e-5, 500), (0.002, 1e-3, 1600)])
def test_a_shared_server_that_the_sweep_never_filled(held, error, rate):
    met = Queueing(4, 0, held, error, variation=0)
    assert rate_of(waiting(LINEAR), queueing=met) == pytest.approx(rate, rel=0.01)


def test_a_step_time_that_grows_with_the_copies():
    rates = {n: n / (0.009 + 0.001 * n) for n in (1, 2, 4)}
    assert rate_of(waiting(rates)) == pytest.approx(16 / 0.025, rel=0.01)


@pytest.mark.parametrize(
    ("link", "rate"),
    [
        (Link(0.001, 1e9), 1600),
        (Link(5.12, 1e9), 4096 / ((2.56 + 5.12) / 2)),  # two rollouts of 2.56 s for a round trip
        (Link(0.001, 29_100), 500),  # of 58.2 bytes
    ],
)
def test_the_networks_delay_and_bandwidth(link, rate):
    tiny = partial(plan, hidden=1)
    assert rate_of(waiting(LINEAR), tiny, link=link) == pytest.approx(rate, rel=0.01)


def test_the_largest_point_checks_the_model_and_a_miss_widens_or_declines():
    def width(largest):
        (found,), outlook = forecast_of(waiting(LINEAR | {4: largest}), forecast=8)
        check = outlook.backtest
        assert (check.actors, check.forecast, check.measured) == (4, pytest.approx(400), largest)
        return found.samples_per_second.high / found.samples_per_second.low

    assert width(320) > 1.3 * width(400)
    forecasts, outlook = forecast_of(waiting(LINEAR | {4: 210}))
    assert not forecasts
    assert "forecasts 400 samples/s for 4 actors, which measured 210" in outlook.declined[0]


def test_each_further_actor_takes_a_little_of_a_core_even_when_idle():
    points = measured(actor_cpu=1e-2, learner=1e9)
    per_sample = (1 - 0.008) / 100
    assert rate_of(points, forecast=52) == pytest.approx((4 - 52 * 0.008) / per_sample, rel=0.002)


def test_an_actors_idle_use_is_counted_once():
    # Each of them uses 0.014 of a core in all, so 128 have room on two.
    points = measured(actor_cpu=1.4e-4, learner=1e9)
    assert rate_of(points, forecast=128, forecast_cores=2) == pytest.approx(12_800, rel=0.03)


def test_a_quota_limits_the_work_and_does_not_slow_what_fits_in_it():
    light, heavy = (measured(actor_cpu=cpu, learner=1e9) for cpu in (4e-3, 1e-2))
    assert rate_of(light, forecast=1, forecast_cores=0.5) == pytest.approx(100, rel=0.01)
    assert rate_of(heavy, forecast=1, forecast_cores=0.5) == pytest.approx(50, rel=0.01)


def test_a_quota_of_a_core_and_a_half_leaves_the_learner_a_core_to_itself():
    points = measured(learner=1000, actor_cpu=3e-4)
    one, more, two = (rate_of(points, forecast=32, forecast_cores=n) for n in (1, 1.5, 2))
    assert 1.1 * one < more == pytest.approx(two, rel=0.01)


def test_the_replays_cost_per_call_is_found_beneath_its_idle_work():
    def at(n):
        calls = 100 * n * (n + 1) / 4096  # a rollout is a batch ÷ n
        busy = 0.01 + 0.002 * calls
        idle = usage(update=1e-4, blocked=1)
        return point(usage(env_step=n), idle, usage(cpu=busy, blocked=1), n, 100 * n)

    (found,), _ = forecast_of([at(1), at(2), at(4)], forecast=64)
    assert found.ceilings["replay"] == pytest.approx(4096 / 65 / 0.002, rel=0.01)


def test_the_replays_idle_work_takes_its_share_of_a_small_machine():
    def at(n):
        hosts = [HostLoad("here", 4, 0.03 + 0.5 * n, n, True)]
        learner, replay = usage(update=1e-4, blocked=1), usage(cpu=0.03, blocked=1)
        return point(usage(cpu=0.5 * n, env_step=n), learner, replay, n, 100 * n, hosts=hosts)

    (found,), _ = forecast_of([at(1), at(2), at(4)], forecast=4, forecast_cores=0.5)
    assert found.ceilings["cpu"] == pytest.approx((0.5 - 0.03 - 4 * 0.008) / 0.00492, rel=0.005)


def test_any_pipelines_rate_is_near_its_lowest_ceiling_and_more_cores_never_lower_it():
    rng = random.Random(0)
    for _ in range(200):
        stages = {name: 10 ** rng.uniform(2.4, 6) for name in ("learner", "replay")}
        model = ForecastModel(
            forecast_inputs(swept(measured(actor_cpu=10 ** rng.uniform(-5, -2), **stages)))
        )
        actors, cores = 2 ** rng.randrange(7), 2 ** rng.uniform(-1, 5)
        few, more = (model.project(actors, Hardware(Cores(n))) for n in (cores, 2 * cores))
        assert 0.3 < few.rate / min(few.ceilings.values()) <= 1
        assert more.rate >= 0.999 * few.rate
