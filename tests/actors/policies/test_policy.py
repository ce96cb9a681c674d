"""Compares the NumPy policies with torch's layers and distributions."""

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal

from rollbench.actors.policies.squashed import SquashedSpec
from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.core.data.spaces import BoxActions, DiscreteActions, Observations, Spaces
from rollbench.core.data.weights import Weights

BOX = BoxActions((2,), (-1.0, 0.0), (1.0, 10.0))


def prepared(algo, actions, steps=3, envs=4, hidden=(7, 6, 5), noise=True):
    rng = np.random.default_rng(0)
    spec = {"ppo": StochasticSpec, "sac": SquashedSpec}[algo](
        Spaces(Observations((3,)), actions), hidden
    )
    flat = rng.normal(0, 0.5, spec.size).astype(np.float32)
    policy = spec.build(steps, envs)
    policy.load(Weights(1, flat))
    if noise:
        policy.begin_rollout(rng)
    return policy, spec.unpack(flat), rng.normal(0, 20, (steps, envs, 3)).astype(np.float32)


def outputs(algo, arrays, obs):
    x = torch.tensor((obs - arrays.shift) * arrays.scale)
    x = x.clamp(-10, 10) if algo == "ppo" else x
    for index, (weight, bias) in enumerate(arrays.layers):
        if index:
            x = x.tanh() if algo == "ppo" else x.relu()
        x = x @ torch.tensor(weight) + torch.tensor(bias)
    return x


@pytest.mark.parametrize("actions", [DiscreteActions(5), BOX])
def test_log_probabilities_are_those_of_the_actions_taken(actions):
    policy, arrays, obs = prepared("ppo", actions)
    for step in range(3):
        policy.act(obs[step], None, step)
    out, taken = outputs("ppo", arrays, obs), torch.tensor(policy.columns(3)["actions"])
    if actions is BOX:
        expected = Normal(out, torch.tensor(arrays.log_std).exp()).log_prob(taken).sum(-1)
    else:
        expected = Categorical(logits=out).log_prob(taken[..., 0])
    np.testing.assert_allclose(policy.columns(3)["log_probs"], expected, atol=1e-4)


def test_discrete_actions_are_drawn_with_the_softmaxs_frequencies():
    policy, arrays, obs = prepared("ppo", DiscreteActions(4, start=-1), steps=1, envs=40_000)
    obs[:] = obs[0, 0]
    frequencies = np.bincount(policy.act(obs[0], None, 0) + 1) / 40_000
    expected = outputs("ppo", arrays, obs[0, 0]).softmax(-1)
    np.testing.assert_allclose(frequencies, expected, atol=0.01)


def test_squashed_actions_are_the_tanh_of_the_networks_gaussian():
    policy, arrays, obs = prepared("sac", BOX, steps=1, envs=40_000)
    obs[:] = 0.1
    policy.act(obs[0], None, 0)
    mean, log_std = outputs("sac", arrays, obs[0, 0]).split(2)
    for level in (0.16, 0.5, 0.84):
        expected = Normal(mean, log_std.exp()).icdf(torch.tensor(level)).tanh()
        np.testing.assert_allclose(
            np.quantile(policy.columns(1)["actions"][0], level, 0), expected, atol=0.03
        )


def test_without_noise_the_action_is_the_mean_scaled_to_the_bounds():
    policy, arrays, obs = prepared("sac", BOX, noise=False)
    unit = outputs("sac", arrays, obs[0] / 20)[:, :2].tanh().numpy()
    np.testing.assert_allclose(policy.act(obs[0] / 20, None, 0), unit * [1, 5] + [0, 5], atol=1e-4)
