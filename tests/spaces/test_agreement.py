"""The policy that acts is the one that learns, for every kind of network and head."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

from rollbench.core.batches import SegmentBatch
from tests.jobs import job
from tests.learner.cases import train
from tests.spaces.envs import named

SMALL = f"{Path(__file__).with_name('networks.py')}:Small"


@pytest.mark.parametrize(
    ("env", "network"),
    [
        *[(named(name), None) for name in ("Nested", "Dials", "Masked", "Kitchen")],
        *[(env, SMALL) for env in (named("Kitchen"), named("Dials"), "Pendulum-v1")],
    ],
)
def test_without_lag_the_learner_finds_the_actors_log_probabilities(env, network, monkeypatch):
    planned = job(env, network=network, batch_size=64, learning_rate=0.01)
    learner, log_ratios = planned.build_learner(), []

    def spy(rewards, values, next_values, ratios, *rest):
        log_ratios.append(ratios)
        return torch.linspace(-1, 1, len(rewards)), rewards

    monkeypatch.setattr("rollbench.learner.ppo.update.vtrace", spy)
    with closing(planned.build_collector(0)) as collector:
        for _ in range(3):
            collector.policy.load(learner.weights())
            rollout = collector.collect().rollout
            train(learner, SegmentBatch(rollout, np.ones(64, np.float32)))
    assert rollout.extras["log_probs"].std() > 1e-3
    np.testing.assert_allclose(torch.cat(log_ratios), 0, atol=1e-4)
