"""Collects the same rollouts on a simulator's device and step by step, to compare them."""

from contextlib import closing

import numpy as np

from rollbench.core.data.weights import Weights
from tests.jobs import job


def collected(env, on_device=True, rollouts=2, **options):
    """Return hand-offs from a policy with fixed random weights."""
    planned = job(env, **{"envs": 5, "rollout_length": 24, "batch_size": 120, **options})
    spec = planned.collector.policy
    flat = np.random.default_rng(0).normal(0, 0.3, spec.size).astype(np.float32)
    with closing(planned.build_collector(0)) as collector:
        if on_device:
            assert collector.driver.device_loop
        else:
            collector.driver.device_loop = None
        collector.policy.load(Weights(0, flat))
        return [collector.collect() for _ in range(rollouts)], spec.spaces.observations


def assert_same(ones, others, space):
    for one, other in zip(ones, others, strict=True):
        assert one.episodes.count == other.episodes.count > 0
        assert one.under_way == other.under_way
        np.testing.assert_allclose(one.episodes.total_return, other.episodes.total_return, 1e-4)
        for first, second in zip(_arrays(one, space), _arrays(other, space), strict=True):
            np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-4)


def _arrays(hand_off, space):
    rollout = hand_off.rollout
    # The observation after a termination is never used.
    bootstrapped = rollout.last_obs[~rollout.terminated[rollout.last]]
    observations = [*space.split(rollout.obs), *space.split(bootstrapped)]
    columns = [rollout.actions, rollout.rewards, rollout.terminated, rollout.last]
    return [*observations, *columns, *rollout.extras.values()]
