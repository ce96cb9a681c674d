"""An actor's own envs play an evaluation, and then continue training where they left off."""

from contextlib import closing

import numpy as np
import pytest

from rollbench.actors.evaluator import Evaluator
from rollbench.core.data.evaluation import FrozenPolicy, Play, Resume
from rollbench.core.data.rollout import Rollout
from rollbench.core.data.weights import Weights
from rollbench.core.errors import Misfit
from rollbench.core.process.watchdog import Watchdog
from tests.envs import counted_steps, named
from tests.jobs import job

MODES = ["sync", "threads", "NextStep", "SameStep", "Disabled"]


def clock_job(mode, rollout_length=3, **kwargs):
    if mode in ("sync", "threads"):
        options = {"env_kwargs": kwargs, "vectorization": mode}
        return job(named("Clock"), rollout_length=rollout_length, **options)
    return job(named("clocks"), env_kwargs={"mode": mode, **kwargs}, rollout_length=rollout_length)


class Actor:
    def __init__(self, job):
        self.collector = job.build_collector(0)
        self.close = self.collector.close
        self._evaluator = Evaluator(self.collector, Watchdog(60))
        spec = job.collector.policy
        self._policy = FrozenPolicy(spec, Weights(0, np.zeros(spec.size, np.float32)))

    def play(self, episodes, longest=1000):
        order = Play(self._policy, episodes, longest, self.collector.settings.envs)
        return list(self._evaluator.carry_out(order))[-1]

    def resume(self):
        return list(self._evaluator.carry_out(Resume()))[-1]


@pytest.mark.parametrize("mode", MODES)
def test_it_plays_whole_episodes_and_every_step_is_counted_once(mode, tmp_path):
    with closing(Actor(clock_job(mode, length=7, count_in=str(tmp_path)))) as actor:
        collected = actor.collector.collect().samples
        score, resumed = actor.play(25), actor.resume()
        hand_off = actor.collector.collect()
    assert [(each.score, each.length, each.cut) for each in score.episodes] == [(7, 7, False)] * 25
    assert hand_off.usage.samples == collected + hand_off.samples
    assert hand_off.usage.samples + score.steps + resumed.steps == counted_steps(tmp_path)
    assert hand_off.episodes.count == 0


@pytest.mark.parametrize("mode", MODES)
def test_training_sees_every_part_of_an_episode_however_often_it_is_interrupted(mode):
    rollouts = []
    with closing(Actor(clock_job(mode, length=20))) as actor:
        for _ in range(10):
            rollouts.append(actor.collector.collect().rollout)
            actor.play(2)
            actor.resume()
    rollout = Rollout.join(rollouts)
    assert len(set(rollout.obs[:, 0])) == 20
    assert np.array_equal(rollout.next_obs(), rollout.obs + np.float32([1, 0, 0]))


@pytest.mark.parametrize("mode", ["sync", "NextStep"])
def test_an_episode_is_cut_off_at_the_limit(mode):
    with closing(Actor(clock_job(mode, length=10**6))) as actor:
        actor.collector.collect()
        episodes = actor.play(5, longest=11).episodes
    assert [(each.score, each.cut) for each in episodes] == [(11, True)] * 5


def test_short_episodes_are_not_favoured():
    planned = job(named("Clock"), env_kwargs={"length": "{index+1}"}, envs=4)
    with closing(Actor(planned)) as actor:
        assert sorted(each.score for each in actor.play(8).episodes) == [1, 1, 2, 2, 3, 3, 4, 4]


def test_its_time_and_steps_are_not_in_the_actors_figures():
    with closing(Actor(clock_job("threads", sleep=0.002))) as actor:
        before = actor.collector.collect()
        seconds = actor.play(100).seconds + actor.resume().seconds
        after = actor.collector.collect()
    assert after.usage.phases["blocked"] >= 0.99 * seconds > 0.2
    assert (after.envs - before.envs).samples.tolist() == [3, 3]


def test_every_evaluation_meets_new_episodes():
    with closing(Actor(job("Pendulum-v1", algo="sac"))) as actor:
        assert len({each.score for _ in range(2) for each in actor.play(6).episodes}) == 12


def test_a_nan_reward_is_no_score():
    faulty = job(named("Faulty"), env_kwargs={"how": "nan reward"})
    with closing(Actor(faulty)) as actor, pytest.raises(Misfit, match="in evaluation: a reward"):
        actor.play(10)
