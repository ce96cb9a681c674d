"""The collector returns every real env step exactly once, in every vectorization mode."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from rollbench.core.data.rollout import Rollout
from rollbench.core.errors import RunFailed
from tests.envs import counted_steps, named
from tests.jobs import job

MODES = ["sync", "async", "NextStep", "SameStep", "Disabled"]


def clock_job(mode, length=5, **kwargs):
    options = {"envs": 3, "rollout_length": length}
    if mode in ("sync", "async"):
        return job(named("Clock"), vectorization=mode, env_kwargs=kwargs, **options)
    return job(named("clocks"), env_kwargs={"mode": mode, **kwargs}, **options)


def collect(job, rollouts=4, actor=0):
    with closing(job.build_collector(actor)) as collector:
        return [collector.collect() for _ in range(rollouts)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("length", [1, 5])
def test_samples_are_real_steps_and_none_crosses_a_reset(mode, length, tmp_path):
    hand_offs = collect(clock_job(mode, length, count_in=str(tmp_path)), rollouts=7)
    rollout = Rollout.join([each.rollout for each in hand_offs])
    assert len(rollout) == counted_steps(tmp_path) == hand_offs[-1].usage.samples
    assert np.array_equal(rollout.next_obs(), rollout.obs + np.float32([1, 0, 0]))
    assert np.array_equal(rollout.terminated, rollout.obs[:, 0] == 1)
    assert (rollout.rewards == 1).all()
    assert [each.sequence for each in hand_offs] == list(range(7))


@pytest.mark.parametrize("mode", MODES)
def test_a_time_limit_ends_the_segment_without_terminating_it(mode):
    rollout = Rollout.join([each.rollout for each in collect(clock_job(mode, truncate=True))])
    assert not rollout.terminated.any()
    assert rollout.last[rollout.obs[:, 0] == 1].all()
    assert set(rollout.next_obs()[rollout.obs[:, 0] == 1, 0]) == {2}


@pytest.mark.parametrize("mode", ["sync", "async", "NextStep", "Disabled"])
def test_an_array_changed_in_place_is_stored_as_it_was(mode):
    rollout = Rollout.join([each.rollout for each in collect(clock_job(mode, in_place=True))])
    assert np.array_equal(rollout.next_obs(), rollout.obs + np.float32([1, 0, 0]))
    assert len(np.unique(rollout.obs, axis=0)) == len(rollout)


def test_native_cartpole_hands_off_no_filler_steps():
    rollout = Rollout.join(
        [each.rollout for each in collect(job("CartPole-v1", rollout_length=99))]
    )
    assert rollout.terminated.sum() > 5
    assert (rollout.rewards == 1).all()  # a filler step pays 0
    assert np.abs(rollout.obs[:, 2]).max() < 0.21  # and starts from a fallen pole


@pytest.mark.parametrize("mode", ["sync", "NextStep"])
def test_episode_returns_are_carried_across_rollouts(mode):
    job_ = job(named("Clock"), env_kwargs={"length": 7}, rollout_length=3)
    if mode != "sync":
        job_ = job(named("clocks"), env_kwargs={"length": 7, "mode": mode}, rollout_length=3)
    episodes = [each.episodes for each in collect(job_, rollouts=8)]
    assert sum(each.count for each in episodes) == 6
    assert all(each.total_return == 7 * each.count for each in episodes)


def test_no_two_envs_share_a_stream_across_seeds_actors_repeats_and_restarts():
    base = clock_job("sync")
    streams = [
        stream
        for seed in (0, 1)
        for repeat in (0, 1)
        for actor in (0, 1, 2)  # a replacement takes the next number
        for stream in set(
            collect(replace(base, seed=seed, repeat=repeat), 1, actor)[0].rollout.obs[:, 2]
        )
    ]
    assert len(set(streams)) == len(streams) == 2 * 2 * 3 * 3


def test_the_same_seed_gives_the_same_rollout():
    first, second = (collect(job("Pendulum-v1", rollout_length=9), 1)[0].rollout for _ in range(2))
    assert np.array_equal(first.obs, second.obs)
    assert np.array_equal(first.actions, second.actions)


def test_a_stop_hands_off_the_steps_taken_so_far(tmp_path):
    with closing(clock_job("sync", 50, count_in=str(tmp_path)).build_collector(0)) as collector:
        rollout = collector.collect(iter([True, True, False]).__next__).rollout
    assert len(rollout) == counted_steps(tmp_path) == 9
    assert np.array_equal(rollout.next_obs(), rollout.obs + np.float32([1, 0, 0]))


@pytest.mark.parametrize(
    ("env", "algo", "kinds"), [("Offset", "ppo", 3), ("Lopsided", "ppo", 9), ("Lopsided", "sac", 9)]
)
def test_every_action_sent_is_in_the_space(env, algo, kinds):
    rollout = collect(job(named(env), algo=algo, rollout_length=100), 1)[0].rollout
    assert len(np.unique(rollout.actions)) >= kinds  # and the env asserts that each is in its space


def test_images_keep_their_dtype():
    rollout = collect(job(named("Frames"), rollout_length=2), 1)[0].rollout
    assert rollout.obs.dtype == rollout.last_obs.dtype == np.uint8


@pytest.mark.parametrize(("field", "step"), [("reward", 6), ("observation", 7)])
def test_a_nan_stops_the_run_naming_actor_step_and_field(field, step):
    faulty = job(named("Faulty"), env_kwargs={"how": f"nan {field}", "at": 7}, rollout_length=5)
    with pytest.raises(RunFailed, match=f"actor 3, env 0, step {step}: the {field} is NaN"):
        collect(faulty, actor=3)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_policy_with_state_is_told_where_episodes_start_and_its_columns_travel(mode):
    planned = job(named("clocks"), env_kwargs={"mode": mode, "length": 3}, rollout_length=5)
    with closing(planned.build_collector(0)) as collector:
        policy, age, ages = collector.policy, np.zeros(2, int), np.zeros((5, 2), int)
        act, columns = policy.act, policy.columns

        def counting(observations, episode_starts, step):
            ages[step] = age[:] = np.where(episode_starts, 0, age + 1)
            return act(observations, episode_starts, step)

        policy.act, policy.columns = counting, lambda steps: columns(steps) | {"age": ages}
        rollout = Rollout.join([collector.collect().rollout for _ in range(3)])
    assert rollout.extras["age"].tolist() == rollout.obs[:, 0].tolist()
