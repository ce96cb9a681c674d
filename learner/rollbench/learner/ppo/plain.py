"""PPO's loss and gradient step using autograd, which is the reference for `FastPPO`."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from rollbench.core.models.distributions import View
from rollbench.learner.compute.adam import Adam
from rollbench.learner.compute.update import write_scalars
from rollbench.learner.ppo.networks import PPONetworks
from rollbench.learner.ppo.options import PPOOptions

ADAM_EPS = 1e-5


class PPORows(NamedTuple):
    """Samples with their advantages and value targets, ready for a PPO gradient step."""

    x: Tensor  # [n, features], or the stored observations if there is an encoder
    actions: Tensor  # int64 [n, choices] or float32 [n, size]
    log_probs: Tensor  # [n], under the policy that acted
    advantages: Tensor  # [n], normalised within each minibatch
    targets: Tensor  # [n], in the value network's units
    weights: Tensor  # [n], importance weights
    masks: Tensor | None = None  # [n, logits], true where an action is allowed
    states: Tensor | None = None  # [n, size], recurrent states; read only where `restarts` is true
    restarts: Tensor | None = None  # [n], true on the first row of a segment or a chunk


def ppo_loss(
    log_probs: Tensor, entropy: Tensor, values: Tensor, rows: PPORows, options: PPOOptions
) -> Tensor:
    """Compute PPO's loss (Schulman et al. 2017, equation 9, negated). Every tensor is `[n]`.

        loss = value_coef·(V − target)² − min(ρ·A, clip(ρ, 1 ± ε)·A) − entropy_coef·entropy

    ρ is an action's probability now over its probability when taken, and ε is `clip_range`. The
    result is the mean over rows, each multiplied by its importance weight.
    """
    ratios = (log_probs - rows.log_probs).exp()
    clipped = ratios.clamp(1 - options.clip_range, 1 + options.clip_range)
    gains = torch.minimum(ratios * rows.advantages, clipped * rows.advantages)
    value_errors = (values - rows.targets).square()
    losses = options.value_coef * value_errors - gains - options.entropy_coef * entropy
    return (rows.weights * losses).mean()


STEP_DIAGNOSTICS = ("policy_loss", "value_loss", "approx_kl", "clip_fraction")


def step_diagnostics(
    xp: Any, log_ratios: View, advantages: View, value_errors: View, clip_range: float
) -> list[View]:
    """Return a minibatch's policy loss, value loss, approximate KL and clip fraction.

    Importance weights are ignored. The KL estimate is (ratio − 1) − log ratio, which is never
    negative.
    """
    ratios, n = xp.exp(log_ratios), len(log_ratios)
    clipped = ratios.clip(1 - clip_range, 1 + clip_range)
    return [
        -xp.minimum(ratios * advantages, clipped * advantages).sum() / n,
        value_errors @ value_errors / n,
        (ratios - 1 - log_ratios).sum() / n,
        (ratios != clipped).sum() / n,
    ]


class PlainPPO:
    def __init__(self, networks: PPONetworks, options: PPOOptions, adam: type[Adam]) -> None:
        self._networks, self._options = networks, options
        self.optimizer = adam(networks.parameters, ADAM_EPS, options.max_grad_norm)
        for tensor in networks.parameters.tensors:
            tensor.requires_grad_()

    def evaluate(self, x: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the log-probability of each action, and the value of each observation in `x`.

        `x` has more rows than `actions`, because it ends with the segments' final observations.
        """
        # Evaluate one minibatch at a time, so that this needs no more memory than a gradient step.
        pieces = [self._networks.both(some) for some in x.split(self._options.minibatch_size)]
        outputs, values = map(torch.cat, zip(*pieces, strict=True))
        head = self._networks.head
        log_probs, _ = head.log_probs_and_entropy(outputs[: len(actions)], actions, masks)
        return log_probs, values

    def step(self, rows: PPORows, learning_rate: Tensor, diagnostics: Tensor | None = None) -> None:
        """Take one gradient step on a minibatch.

        If `diagnostics` is given, it receives the entropy, the gradient norm and then the
        `STEP_DIAGNOSTICS`.
        """
        networks, options = self._networks, self._options
        networks.parameters.flat_grad.zero_()
        with torch.enable_grad():
            outputs, values = self._forward(rows)
            log_probs, entropy = networks.head.log_probs_and_entropy(
                outputs, rows.actions, rows.masks
            )
            ppo_loss(log_probs, entropy, values, rows, options).backward()
        self.optimizer.step(learning_rate)
        if diagnostics is not None:
            differences = log_probs - rows.log_probs, rows.advantages, values - rows.targets
            rest = step_diagnostics(torch, *differences, options.clip_range)
            write_scalars([entropy.mean(), self.optimizer.gradient_norm(), *rest], diagnostics)

    def _forward(self, rows: PPORows) -> tuple[Tensor, Tensor]:
        return self._networks.both(rows.x)
