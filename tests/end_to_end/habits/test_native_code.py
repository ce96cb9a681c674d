"""Simulators in other languages: narrow seeds, late compilation, and a close() that fails."""

import numpy as np
import pytest

from rollbench.actors.inspection import surveying
from rollbench.actors.stepping.interface import env_seeds
from rollbench.bench import render, sweep
from rollbench.bench.commands.check.check import check
from tests.end_to_end.habits.ordinary import named
from tests.end_to_end.habits.using import SMALL, score, trained


@pytest.mark.parametrize("how", ["sync", "threads"])
def test_a_simulator_whose_seed_is_a_c_int_runs(how):
    assert score(named("NativeSeed"), vectorization=how, envs_per_actor=16, batch_size=256) == 5


def test_seeds_leave_room_for_a_vector_env_to_add_each_copys_index():
    seeds = env_seeds(np.random.SeedSequence(0), 50_000)
    assert min(seeds) >= 0 and 2**30 < max(seeds) < 2**31 - 50_000


def test_check_takes_a_pause_that_comes_once_for_start_up():
    checkup = check(named("Jitted"), seconds=0.4)
    assert checkup.cost.start_up > 0.8 > 10 * checkup.cost.step
    assert checkup.cost.samples_per_second > 100  # it is 6 if the pause counts
    assert "counts as start-up" in " ".join(render(checkup).split())


def test_check_keeps_a_pause_that_comes_again_in_the_rate():
    cost = check(named("Jitted"), env_kwargs={"every": True}, seconds=0.4).cost
    assert cost.start_up is None and cost.samples_per_second < 8


@pytest.mark.parametrize("in_reset", [False, True])
def test_the_survey_takes_a_pause_that_comes_once_for_a_slow_start(in_reset):
    steps, resets, ends = np.full(2000, 0.002), np.zeros(2000), np.arange(99, 2000, 100)
    (resets if in_reset else steps)[99] += 4
    survey = surveying.analyse(steps, resets, ends)
    assert (survey.pauses, survey.slow_steps) == (None, 100)
    assert (survey.sample_seconds, survey.slow_seconds) == pytest.approx((0.002, 4))


@pytest.mark.parametrize("how", ["sync", "threads", "async"])
def test_an_error_in_close_is_mentioned_once_and_stops_nothing(how, caplog):
    result = trained(named("Disconnected"), vectorization=how)
    assert (result.status, result.evaluation.mean_return) == ("complete", 5)
    assert ["the simulator has left" in each for each in result.warnings] == [True]
    assert caplog.text.count("the simulator has left") == 1


def test_check_and_sweep_run_an_env_that_fails_to_close():
    checkup = check(named("Disconnected"), seconds=0.05)
    assert checkup.works and [finding.kind for finding in checkup.findings] == ["close"]
    (point,) = sweep(named("Disconnected"), **SMALL, batch_size=64, seconds=0.05, repeats=1).points
    assert point.status == "ok"
