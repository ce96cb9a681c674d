"""PPO's loss, differentiated by autograd: the reference for the fast version."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from rollbench.core.hyperparameters import PPOSettings
from rollbench.core.spaces import FORBIDDEN
from rollbench.learner.engine.adam import Adam
from rollbench.learner.ppo.networks import PPONetworks

ADAM_EPS = 1e-5
HALF_LOG_TAU = 0.5 * math.log(math.tau)


class Rows(NamedTuple):
    """Samples, ready for a gradient step."""

    x: Tensor  # [n, features], or for an encoder the observations as stored
    actions: Tensor  # int64 [n, choices] or float32 [n, size]
    log_probs: Tensor  # [n], under the policy that acted
    advantages: Tensor  # [n], normalised within each minibatch
    targets: Tensor  # [n], in the value network's units
    weights: Tensor  # [n]
    masks: Tensor | None = None  # [n, logits], true where an action is allowed


def log_probs_and_entropy(
    outputs: Tensor, log_std: Tensor, actions: Tensor
) -> tuple[Tensor, Tensor]:
    """The outputs are a Gaussian's means or, if `log_std` is empty, a categorical's logits."""
    if len(log_std):
        deviations = (actions - outputs) / log_std.exp()
        log_probs = (-0.5 * deviations.square() - log_std - HALF_LOG_TAU).sum(1)
        return log_probs, (log_std + 0.5 + HALF_LOG_TAU).sum().expand(len(actions))
    table = outputs.log_softmax(1)
    return table.gather(1, actions).squeeze(1), -(table.exp() * table).sum(1)


def log_probs_and_entropy_of_choices(
    logits: Tensor, choices: tuple[Tensor, Tensor], actions: Tensor, masks: Tensor | None
) -> tuple[Tensor, Tensor]:
    """For independent categoricals, each over its allowed options. `choices` is their table."""
    places, real = choices
    allowed = real if masks is None else real & masks[:, places]
    padded = logits.index_select(1, places.flatten()).unflatten(1, places.shape)
    table = padded.masked_fill(~allowed, FORBIDDEN).log_softmax(2)
    return table.gather(2, actions[:, :, None]).sum((1, 2)), -(table.exp() * table).sum((1, 2))


def ppo_loss(
    log_probs: Tensor, entropy: Tensor, values: Tensor, rows: Rows, settings: PPOSettings
) -> Tensor:
    """The clipped objective of Schulman et al. 2017, equation 9, negated and weighted by row."""
    ratios = (log_probs - rows.log_probs).exp()
    clipped = ratios.clamp(1 - settings.clip_range, 1 + settings.clip_range)
    gains = torch.minimum(ratios * rows.advantages, clipped * rows.advantages)
    value_errors = (values - rows.targets).square()
    losses = settings.value_coef * value_errors - gains - settings.entropy_coef * entropy
    return (rows.weights * losses).mean()


class PlainPPO:
    def __init__(self, networks: PPONetworks, settings: PPOSettings) -> None:
        self._networks, self._settings = networks, settings
        self.optimizer = Adam(networks.parameters, ADAM_EPS, settings.max_grad_norm)
        for tensor in networks.parameters.tensors:
            tensor.requires_grad_()

    def evaluate(self, x: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        """The log-probability of each action, and the value of each row of `x`, which has more."""
        # In pieces, so that this needs no more memory than a gradient step.
        pieces = [self._networks.both(some) for some in x.split(self._settings.minibatch_size)]
        outputs, values = map(torch.cat, zip(*pieces, strict=True))
        return self._judge(outputs[: len(actions)], actions, masks)[0], values

    def step(self, rows: Rows, learning_rate: Tensor) -> None:
        networks = self._networks
        networks.parameters.flat_grad.zero_()
        with torch.enable_grad():
            outputs, values = networks.both(rows.x)
            log_probs, entropy = self._judge(outputs, rows.actions, rows.masks)
            ppo_loss(log_probs, entropy, values, rows, self._settings).backward()
        self.optimizer.step(learning_rate)

    def _judge(
        self, outputs: Tensor, actions: Tensor, masks: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if self._networks.choices:
            return log_probs_and_entropy_of_choices(outputs, self._networks.choices, actions, masks)
        return log_probs_and_entropy(outputs, self._networks.log_std, actions)
