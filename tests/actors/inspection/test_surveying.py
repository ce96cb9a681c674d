"""The survey finds an env's resets, pauses and slow start, and does not mistake noise for them."""

import numpy as np
import pytest

from rollbench.actors.inspection import queueing
from rollbench.actors.inspection.surveying import analyse, own_share
from rollbench.bench.harness.env_trials import take_survey
from rollbench.runtime.serial import SerialRuntime
from tests.envs import counted_steps, named
from tests.jobs import job
from tests.lives import life, survey_of


def test_an_even_env_has_no_habits_even_on_a_drifting_machine_with_hiccups():
    steps, resets, ends = life(5000)
    steps *= 1 + 0.3 * np.sin(np.arange(5000) / 500)
    steps[[700, 1900, 4100]] += 0.02
    survey = analyse(steps, resets, ends, computing=1)
    assert (survey.by_age, survey.pauses, survey.slow_steps) == ([1], None, 0)


def test_every_habit_is_found_beside_the_others():
    survey = survey_of(reset=0.1, ramp=0.8, slow=300, pause=0.2, every=450)
    assert (survey.resets.seconds, set(survey.resets.gaps)) == (pytest.approx(0.1), {200})
    assert survey.pauses.seconds == pytest.approx(0.2, rel=0.01)
    assert survey.pauses.regular and survey.pauses.mean_gap == survey.pauses.first == 450
    assert survey.slow_steps == 300
    assert (survey.by_age[0], survey.by_age[-1]) == pytest.approx((0.25, 1.75), abs=0.03)
    assert survey.sample_seconds == pytest.approx(0.001 + 0.1 / 200 + 0.2 / 450, rel=0.01)


def test_steps_that_get_faster_through_each_episode_are_no_slow_start():
    assert survey_of(ramp=-0.8).slow_steps == 0


def test_one_slow_first_step_is_no_pause():
    steps, resets, ends = life(5000)
    steps[0] = 3
    survey = analyse(steps, resets, ends)
    assert (survey.slow_steps, survey.pauses) == (1, None)
    assert survey.sample_seconds == pytest.approx(0.001, rel=0.01)


def test_random_pauses_and_lengths_keep_their_means():
    habits = {"reset": 0.02, "length": 40, "spread": 1, "pause": 0.05, "every": -100}
    steps, resets, ends = life(5000, **habits)
    survey = analyse(steps, resets, ends)
    assert not survey.resets.regular and not survey.pauses.regular
    assert survey.sample_seconds == pytest.approx((steps + resets).mean(), rel=0.02)


def test_every_fifth_reset_being_slow_is_a_regular_pause():
    steps, resets, ends = life(5000, reset=0.002)
    resets[ends[4::5]] = 0.5
    pauses = analyse(steps, resets, ends).pauses
    assert pauses.regular and pauses.mean_gap == 1000


@pytest.mark.parametrize("mode", [None, "NextStep", "SameStep", "Disabled"])
def test_it_counts_real_steps_and_episodes_in_every_autoreset_mode(mode, tmp_path):
    kwargs = {"length": 7, "count_in": str(tmp_path)} | ({"mode": mode} if mode else {})
    planned = job(named("clocks" if mode else "Clock"), env_kwargs=kwargs)
    survey = take_survey(SerialRuntime(), planned, seconds=0.05)
    assert survey.steps == counted_steps(tmp_path)
    assert set(survey.resets.gaps) == {7}


def contended_timings(held, rounds=40):
    """Return the timings of four actors whose steps take 5 ms and hold a lock for `held` s."""
    rng = np.random.default_rng(0)
    timings = []
    for place in range(4):
        together, alone = rng.normal(0.005, 2e-5, (2, rounds))
        together[3], alone[5 + place] = np.nan, 0.5  # a reset, and a pause
        timings.append(queueing.Timings(list(together + place * held), list(alone), 2 * rounds))
    return timings


@pytest.mark.parametrize(("held", "envs"), [(0, 1), (0.001, 1), (0.001, 4)])
def test_actors_that_meet_show_the_time_for_which_a_sample_holds_a_lock(held, envs):
    found = queueing.analyse(contended_timings(held), envs)
    assert found.seconds == pytest.approx(held / envs, abs=1e-5)
    assert found.error < 1e-5 and found.variation < 0.01


def test_too_few_whole_rounds_show_nothing():
    timings = contended_timings(0.001, rounds=9)
    timings[0].alone[:7] = [np.nan] * 7
    assert queueing.analyse(timings, 1) is None


def test_queueing_for_a_core_is_taken_only_from_a_step_that_computes():
    assert own_share(0.004, starved=0.003, cpu=0.001) == pytest.approx(0.25)
    assert own_share(0.004, starved=0.003, cpu=0.0001) == 1


def test_a_machine_that_speeds_up_all_along_is_no_slow_start():
    steps = np.linspace(2e-3, 1e-3, 1000) + 1e-3 * (np.arange(1000) < 600)
    survey = analyse(steps, np.zeros(1000), np.zeros(0, int))
    assert (survey.slow_steps, survey.step_seconds) == (0, pytest.approx(steps.mean()))


def test_first_steps_that_queued_for_a_core_are_no_slow_start():
    queued = 2e-3 * (np.arange(1000) < 200)
    life = 1e-3 + queued, np.zeros(1000), np.zeros(0, int)
    assert (analyse(*life).slow_steps, analyse(*life, queued=queued).slow_steps) == (200, 0)
