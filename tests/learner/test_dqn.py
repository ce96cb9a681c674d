"""Tests DQN against worked numbers, and on problems whose answers are known."""

import numpy as np
import pytest
import torch
from torch import tensor

from rollbench.actors.policies.epsilon_greedy import EpsilonGreedySpec
from rollbench.core.data.batches import TransitionBatch
from rollbench.core.data.spaces import DiscreteActions, Observations, Spaces
from rollbench.core.metrics.device import Compute
from rollbench.learner.dqn.options import DQNOptions
from rollbench.learner.dqn.plain import DQNMinibatch, double_q_targets, dueling_q
from rollbench.learner.networks.layers import forward
from tests.learner.cases import CASES, batches, build_learner, changed, train


def test_dueling_q_is_the_value_plus_centred_advantages():
    assert dueling_q(tensor([[1.0, 2, 6, 10]])).tolist() == [[8, 9, 13]]


def test_the_network_picks_an_allowed_action_and_the_target_values_it():
    next_q, next_target_q = tensor([[1.0, 3, 2]] * 3), tensor([[90.0, 10, 20]] * 3)
    masks = tensor([[1, 1, 1], [1, 0, 1], [1, 1, 1]]).bool()
    rows = DQNMinibatch(None, None, tensor([1.0, 1, 1]), tensor([0.5, 0.5, 0]), None, masks)
    assert double_q_targets(rows, next_q, next_target_q).tolist() == [6, 11, 1]


def test_the_target_is_copied_every_period_and_stands_still_between():
    spec, options = CASES["dqn"]
    learner = build_learner(spec, changed(options, target_period=6), Compute(), 0)
    networks, equal, moved = learner.update.networks, [], []
    for batch in batches("dqn"):  # each batch is three gradient steps
        before = networks.target_parameters.flat.clone()
        train(learner, batch)
        equal.append(networks.target_parameters.flat.equal(networks.parameters.flat))
        moved.append(not networks.target_parameters.flat.equal(before))
    assert equal == moved == [False, True, False, True]


def test_q_converges_to_the_values_of_a_known_problem():
    """Action 0 earns 1 and continues at γ = 0.5. Action 1 earns 3 and ends. Q is 2.5 and 3."""
    spec = EpsilonGreedySpec(Spaces(Observations((1,)), DiscreteActions(2)), (8,))
    options = DQNOptions(batch_size=2, steps_per_update=50, learning_rate=0.01, target_period=25)
    learner = build_learner(spec, options, Compute(), 0)
    obs, actions, rewards, discounts, weights = (
        np.tile(np.float32(pair), (50, 1)) for pair in ((1, 1), (0, 1), (1, 3), (0.5, 0), (1, 1))
    )
    batch = TransitionBatch(
        obs[..., None], actions[..., None], rewards, obs[..., None], discounts, weights
    )
    for _ in range(10):
        errors = train(learner, batch).errors
    q = dueling_q(forward(learner.update.networks.online, torch.ones(1, 1), torch.relu))
    assert q[0].tolist() == pytest.approx([2.5, 3], abs=0.02)
    assert errors.max() < 0.05
