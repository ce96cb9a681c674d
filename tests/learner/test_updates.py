"""Tests the code that the plain and fast updates share, which comparing them cannot check."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rollbench.core.metrics.device import Compute
from rollbench.learner.compute.block import Block
from rollbench.learner.compute.transitions import TransitionInputs, transition_layout
from rollbench.learner.networks.layers import Layer, forward
from rollbench.learner.ppo.plain import PlainPPO
from rollbench.learner.ppo.update import PPOUpdate
from rollbench.learner.ppo.value_scale import ValueScale
from rollbench.learner.sac.plain import squashed_draw
from tests.learner.cases import CASES, CPU, batches, build_learner, train


def test_ppo_errors_are_the_absolute_advantages_of_a_loop_over_the_rollout():
    spec, settings = CASES["ppo-raw"]
    learner = build_learner(spec, settings, Compute(), 0)
    networks = learner.update.networks
    for batch in batches("ppo-raw"):
        rollout = batch.rollout
        x, next_x = torch.from_numpy(rollout.obs), torch.from_numpy(rollout.next_obs())
        values, next_values = networks.value(x).numpy(), networks.value(next_x).numpy()
        policy = torch.distributions.Normal(networks.policy(x), networks.log_std.exp())
        log_probs = policy.log_prob(torch.from_numpy(rollout.actions)).sum(1).numpy()
        ratios = np.minimum(1, np.exp(log_probs - rollout.extras["log_probs"]))
        advantages = rollout.rewards + 0.99 * next_values * ~rollout.terminated - values
        for t in reversed(np.flatnonzero(~rollout.last)):
            advantages[t] += 0.99 * 0.95 * ratios[t + 1] * advantages[t + 1]
        np.testing.assert_allclose(train(learner, batch).errors, abs(advantages), atol=1e-4)


def test_each_ppo_epoch_shuffles_every_row_into_normalised_minibatches(monkeypatch):
    seen = []
    monkeypatch.setattr(PlainPPO, "step", lambda self, rows, *rest: seen.append(rows))
    rng, batch = np.random.default_rng(0), batches("ppo")[0]
    update = PPOUpdate(*CASES["ppo"], CPU, rng, None)
    update.write(batch, update.inputs, 0, rng)
    update.run()
    first, second = torch.cat([rows.weights for rows in seen]).view(2, 90).tolist()
    assert first != second
    assert sorted(first) == sorted(second) == sorted(batch.weights)
    for rows in seen:
        assert len(rows.advantages) == 30
        assert rows.advantages.mean().item() == pytest.approx(0, abs=1e-6)
        assert rows.advantages.std().item() == pytest.approx(1)


def test_the_value_unit_follows_the_targets_and_leaves_the_values_alone():
    head = Layer(torch.zeros(1, 1, 1), torch.zeros(1, 1, 1))
    scale = ValueScale(head, adapts=True)
    scale.observe(torch.tensor([1.0, -1.0]))
    head.weight.fill_(2)
    head.bias.fill_(3)
    scale.observe(torch.tensor([7.0, 7.0]))
    assert scale.unit.item() == pytest.approx(5)  # √((1 + 49) / 2)
    assert (5 * head.weight.item(), 5 * head.bias.item()) == pytest.approx((2, 3))


def test_sac_errors_are_the_twins_mean_absolute_td_error():
    learner, (first, batch, *_) = build_learner(*CASES["sac"], Compute(), 0), batches("sac")
    train(learner, first)  # so that the targets differ from the critics
    learner.stage(batch)
    networks, next_noise = learner.update.networks, learner.update.inputs["noise"][0, 1]
    x, actions, next_x = (torch.tensor(a[0]) for a in (batch.obs, batch.actions, batch.next_obs))

    def q(twins, *pair):
        return np.hstack([forward(twins, torch.cat(pair, 1), torch.relu, c) for c in (0, 1)]).T

    next_actions, log_probs = squashed_draw(forward(networks.actor, next_x, torch.relu), next_noise)
    costs = (networks.log_temperature.exp() * log_probs).numpy()
    next_values = q(networks.targets, next_x, next_actions).min(0) - costs
    targets = batch.rewards[0] + batch.discounts[0] * next_values
    expected = abs(q(networks.critics, x, actions) - targets).mean(0)
    learner.launch()
    np.testing.assert_allclose(learner.finish().errors[: len(x)], expected, atol=1e-5)


@pytest.mark.parametrize(("reward", "scaled"), [(0, 0), (1e-4, 0.1), (-3, -3), (-5000, -100)])
def test_off_policy_rewards_are_rescaled_only_if_tiny_or_huge(reward, scaled):
    spec, options = CASES["sac"]
    inputs = TransitionInputs(replace(spec, normalizes=True), options, CPU)
    block = Block(transition_layout(spec, options, inputs.preprocessor), CPU)
    block["rewards"].fill_(reward)
    np.testing.assert_allclose(inputs.observe(block), scaled, rtol=1e-6)
