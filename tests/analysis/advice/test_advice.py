"""A sweep's advice is the change that helps most, and no other command disagrees with it."""

import shlex
from dataclasses import replace

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollbench.analysis.advice.advising import Whereabouts, add_advice
from rollbench.analysis.forecast.forecasting import Question, forecast
from rollbench.bench import BadInput, plan, render
from rollbench.cli.main import cli
from rollbench.config.settings import Settings
from rollbench.core.metrics.device import DeviceReport
from rollbench.report.views.sweep_answer import recommended_point
from tests import fakes
from tests.analysis.advice.simulated import Pipeline, planned


@pytest.mark.parametrize(
    ("pipeline", "changes", "gain"),
    [
        (Pipeline(compute=1e-3, cores=32), {"actors": 8}, 4),
        (Pipeline(wait=5e-3, cores=2), {"vectorization": "threads"}, 7.4),
        (Pipeline(compute=1e-6, call=1e-3, cores=2), {"envs_per_actor": 32}, 3.7),
    ],
)
def test_the_advice_is_the_change_that_gains_most(pipeline, changes, gain, tmp_path):
    result = pipeline.swept(tmp_path)
    verdict = recommended_point(result).verdict
    assert (verdict.changes, verdict.gain) == (changes, pytest.approx(gain, rel=0.15))
    assert render(result, "answer").endswith(f"{verdict.advice}\nTry next: {verdict.command}\n")
    assert f"\nTry next: {verdict.command}\n" in render(result)


def test_one_process_that_is_busy_with_its_env_is_advised_ray_with_more_actors(tmp_path):
    result = Pipeline(compute=1e-3).swept(tmp_path, actors=(1,), backend="serial")
    verdict = recommended_point(result).verdict
    assert (verdict.changes, round(verdict.gain)) == ({"backend": "ray", "actors": 4}, 4)
    assert "--actors 4" in verdict.command and "--vary backend=serial,ray" in verdict.command


@pytest.mark.parametrize(("compute", "is_advised"), [(1e-5, True), (4e-4, False)])
def test_the_learner_is_advised_threads_only_if_they_would_have_cores(
    compute, is_advised, tmp_path
):
    pipeline = Pipeline(compute=compute, learner=8e-4, cores=2)
    verdict = recommended_point(pipeline.swept(tmp_path, actors=(1,), hidden=(256, 256))).verdict
    assert ("learner_threads" in verdict.changes) == is_advised


def test_more_envs_are_not_advised_for_a_network_whose_cost_is_in_its_rows(tmp_path):
    verdict = recommended_point(Pipeline(call=1e-3, row=2e-3, cores=2).swept(tmp_path)).verdict
    assert not verdict.changes and "twice the cores" in verdict.advice


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_only_a_learner_on_the_cpu_is_advised_a_gpu(device, tmp_path):
    result = Pipeline(compute=1e-6, learner=1e-3).swept(tmp_path, hidden=1)
    for point in result.points:
        point.repeats = [replace(each, device=DeviceReport(device, 1)) for each in point.repeats]
    add_advice(result, Whereabouts(tmp_path))
    advice = recommended_point(result).verdict.advice
    assert "a learner twice as fast" in advice and ("GPU" in advice) == (device == "cpu")


def test_plans_from_two_env_counts_agree_and_name_the_limit_that_matters(tmp_path):
    network = Pipeline(call=1e-4, row=1e-3, learner=1e-6)
    (file := tmp_path / "machines.yaml").write_text(
        "learner: [{name: big, cores: 32, price_per_hour: 1}]"
    )
    wide, narrow = (
        plan(network.swept(tmp_path / str(envs), envs=envs), samples="1B", machines=file).options[0]
        for envs in (256, 8)
    )
    assert wide.limit == narrow.limit == "cpu" and wide.envs_per_actor < 256
    assert wide.hours == pytest.approx(narrow.hours, rel=0.15)


def test_a_plan_says_that_a_large_machines_learner_was_not_measured(tmp_path):
    (file := tmp_path / "machines.yaml").write_text(
        "learner: [{name: big, cores: 16, price_per_hour: 1}]"
    )
    found = plan(Pipeline(learner=1e-3).swept(tmp_path / "a"), samples="1M", machines=file)
    assert "rated at the 1 thread" in (text := " ".join(found.answer)) and "probe` on big" in text


def seconds(least, most):
    return st.floats(least, most).map(lambda exponent: 10**exponent)


PIPELINES = st.builds(
    Pipeline,
    wait=st.just(0.0) | seconds(-4, -1.5),
    compute=seconds(-6, -2),
    call=seconds(-5, -2),
    row=seconds(-7, -3),
    learner=seconds(-6, -2),
    cores=st.sampled_from([1, 2, 8, 64]),
    noise=st.sampled_from([0.01, 0.1, 0.4]),
)
SWEEPS = st.fixed_dictionaries(
    {
        "actors": st.sampled_from([(1,), (1, 2), (1, 2, 4), (4, 16)]),
        "envs": st.sampled_from([1, 8]),
        "repeats": st.sampled_from([1, 3]),
        "seed": st.integers(0, 9),
    }
)


@settings(max_examples=40)
@given(PIPELINES, SWEEPS)
def test_no_two_commands_disagree_and_no_advice_is_refused(tmp_path_factory, pipeline, sweep):
    folder = tmp_path_factory.mktemp("sweep")
    result = pipeline.swept(folder, **sweep)
    chosen = recommended_point(result)
    assert all(not each.verdict.changes for each in result.points if each is not chosen)

    def forecast_rate(actors, cores=()):
        found, _ = forecast(result, Question([actors], cores))
        return found[0].samples_per_second if found else None

    try:
        options = plan(folder, samples="100M").options
    except BadInput:
        options = []
    assert bool(options) == bool(forecast_rate(sweep["actors"][-1]))
    for each in options:
        if (each.envs_per_actor, each.replay_shards) == (sweep["envs"], 1):
            rate = forecast_rate(each.actors, [each.cores])
            assert rate.median == pytest.approx(each.samples_per_second.median)

    verdict = chosen.verdict
    assert bool(verdict.gain) == ("expect" in verdict.advice.replace("is expected", ""))
    if actors := verdict.changes.get("actors"):
        assert actors > max(sweep["actors"])
        gain = forecast_rate(actors).median / forecast_rate(chosen.actors).median
        assert verdict.gain == pytest.approx(gain)
    if verdict.changes:
        assert_runs_the_change(verdict)
    elif verdict.command:
        assert options and verdict.command.startswith(f"rollbench plan {folder}")


def assert_runs_the_change(verdict):
    _, name, *words = shlex.split(verdict.command)
    command = cli.get_command(click.Context(cli), name)
    flags = command.make_context(name, words).params
    given = {name: value for name, value in flags.items() if name in Settings.model_fields}
    points = [
        overrides | point
        for overrides, variant in Settings.parse(given).variants()
        for point in variant.points()
    ]
    assert len(points) == 2 and verdict.changes.items() <= points[1].items()
    for point in points:  # This raises if the lag bound refuses the point.
        planned("Synthetic-v0", point["actors"], point["envs_per_actor"])


def test_a_point_that_failed_is_not_advised_again(tmp_path):
    result = Pipeline(compute=1e-3, cores=32).swept(tmp_path)
    result.points.append(fakes.failed(4))
    add_advice(result, Whereabouts(tmp_path))
    assert "actors" not in recommended_point(result).verdict.changes
