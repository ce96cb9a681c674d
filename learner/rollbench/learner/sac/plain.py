"""SAC's losses and gradient step using autograd, which is the reference for `FastSAC`."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from rollbench.core.models.distributions import HALF_LOG_TAU, LOG_STD_MAX, LOG_STD_MIN
from rollbench.learner.compute.adam import Adam
from rollbench.learner.networks.layers import Layer, forward
from rollbench.learner.sac.networks import SACNetworks
from rollbench.learner.sac.options import SACOptions

ADAM_EPS = 1e-8


class SACMinibatch(NamedTuple):
    """The transitions and sampling noise for one SAC gradient step."""

    # [2, n, features]: observations and next observations; not preprocessed if there is an encoder.
    x: Tensor
    noise: Tensor  # [2, n, size]: standard normal noise, to sample an action for each entry of x
    actions: Tensor  # [n, size]
    rewards: Tensor  # [n]
    discounts: Tensor  # [n]
    weights: Tensor  # [n]


def squashed_draw(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Sample the action tanh(mean + σ·noise), and return it with its log-density.

    `outputs` is `[n, 2·size]`: the means, then log σ. See Haarnoja et al. 2018, appendix C.
    """
    means, log_std = outputs.chunk(2, -1)
    log_std = log_std.clamp(LOG_STD_MIN, LOG_STD_MAX)
    draws = means + log_std.exp() * noise
    gaussian = -0.5 * noise.square() - log_std - HALF_LOG_TAU
    log_slope = 2 * (math.log(2) - draws - softplus(-2 * draws))  # a stable log(1 − tanh²)
    return draws.tanh(), (gaussian - log_slope).sum(-1)


def soft_targets(
    rows: SACMinibatch, next_q: Tensor, next_log_probs: Tensor, temperature: Tensor
) -> Tensor:
    """Compute the critics' targets, r + discount·(min(Q₁, Q₂) − α·log π), at the next state.

    `next_q` is `[2, n]`, from the two target critics, and α is the temperature.
    """
    next_values = next_q.amin(0) - temperature * next_log_probs
    return rows.rewards + rows.discounts * next_values


def critic_loss(td_errors: Tensor, weights: Tensor) -> Tensor:
    """Compute half the weighted mean squared TD error, `[2, n]`, summed over both critics."""
    return 0.5 * (weights * td_errors.square()).mean(1).sum()


def actor_loss(q: Tensor, log_probs: Tensor, log_temperature: Tensor, size: int) -> Tensor:
    """Compute the sum of SAC's policy loss and temperature loss.

        policy loss = mean(α·log π − min(Q₁, Q₂))
        temperature loss = −log α · (mean(log π) − size)

    The second steers the entropy towards −`size`, where `size` is the action's dimension.
    """
    policy = (log_temperature.detach().exp() * log_probs - q.amin(0)).mean()
    return policy - log_temperature * (log_probs.detach().mean() - size)


class PlainSAC:
    def __init__(self, networks: SACNetworks, options: SACOptions, adam: type[Adam]) -> None:
        self._networks, self._options = networks, options
        self.actor_optimizer = adam(networks.actor_parameters, ADAM_EPS)
        self.critic_optimizer = adam(networks.critic_parameters, ADAM_EPS)
        for tensor in networks.actor_parameters.tensors + networks.critic_parameters.tensors:
            tensor.requires_grad_()
        inputs: Sequence[Callable[[Tensor], Tensor]] = networks.encoders or [nn.Identity()] * 3
        self._actor_input, self._critic_input, self._target_input = inputs

    def step(self, rows: SACMinibatch, learning_rate: Tensor, td_errors: Tensor) -> None:
        """Take one gradient step on the critics and on the actor, and then update the targets.

        `td_errors`, `[2, n]`, receives both critics' TD errors from before the step.
        """
        networks, options = self._networks, self._options
        (x, next_x), (noise, next_noise) = rows.x, rows.noise

        next_actions, next_log_probs = self._act(next_x, next_noise)
        next_q = _q(networks.targets, self._target_input(next_x), next_actions)
        temperature = networks.log_temperature.exp()
        targets = soft_targets(rows, next_q, next_log_probs, temperature)
        networks.critic_parameters.flat_grad.zero_()
        with torch.enable_grad():
            errors = _q(networks.critics, self._critic_input(x), rows.actions) - targets
            critic_loss(errors, rows.weights).backward()
        td_errors.copy_(errors)
        self.critic_optimizer.step(learning_rate)

        networks.actor_parameters.flat_grad.zero_()
        features = self._critic_input(x)
        with torch.enable_grad():
            actions, log_probs = self._act(x, noise)
            q = _q(networks.critics, features, actions)
            loss = actor_loss(q, log_probs, networks.log_temperature, networks.actions)
            loss.backward(inputs=networks.actor_parameters.leaves)
        self.actor_optimizer.step(learning_rate)
        self.latest = q.detach(), log_probs.detach()  # for the diagnostics

        networks.target_parameters.flat.lerp_(networks.critic_parameters.flat, options.tau)

    def _act(self, x: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        return squashed_draw(forward(self._networks.actor, self._actor_input(x), torch.relu), noise)


def _q(twins: Sequence[Layer], x: Tensor, actions: Tensor) -> Tensor:
    pairs = torch.cat([x, actions], 1)
    return torch.stack([forward(twins, pairs, torch.relu, copy).squeeze(1) for copy in (0, 1)])
