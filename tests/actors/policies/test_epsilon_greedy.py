"""Each env explores with its own ε, and only among the allowed actions."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

from rollbench.core.errors import BadInput
from tests.jobs import job

STEPS = 4000


def random_shares(planned, actor, slot=None):
    """Estimate each env's ε from the actions of an untrained policy.

    The greedy action is always the first of two, so half of the random actions are the second.
    """
    with closing(planned.build_collector(actor, slot)) as collector:
        collector.collect()
        return 2 * collector.policy.columns(STEPS)["actions"].mean(axis=(0, 2))


def test_epsilons_are_spread_over_all_actors_and_a_replacement_inherits_them():
    planned = job(
        "CartPole-v1", 2, 2, algo="dqn", epsilon=0.5, epsilon_alpha=3, rollout_length=STEPS
    )
    assert random_shares(planned, 0) == pytest.approx([1 / 2, 1 / 8], abs=0.04)
    for actor, slot in ((1, None), (7, 1)):
        assert random_shares(planned, actor, slot) == pytest.approx([1 / 4, 1 / 16], abs=0.03)


def test_random_actions_obey_the_mask():
    taxi = next(name for name in gym.registry if name.startswith("Taxi-"))
    planned = job(taxi, algo="dqn", epsilon=1, rollout_length=200)
    with closing(planned.build_collector(0)) as collector:
        rollout = collector.collect().rollout
    masks = planned.collector.policy.spaces.masks(rollout.obs)
    assert np.take_along_axis(masks, rollout.actions, 1).all() and not masks.all()
    assert len(np.unique(rollout.actions)) >= 4


def test_other_actions_are_refused_with_an_algorithm_that_takes_them():
    with pytest.raises(BadInput, match=r"DQN needs Discrete actions.*--algo sac"):
        job("Pendulum-v1", algo="dqn")
