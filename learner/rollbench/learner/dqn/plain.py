"""DQN's loss and gradient step using autograd, which is the reference for `FastDQN`."""

from typing import NamedTuple

import torch
from torch import Tensor

from rollbench.core.data.spaces import FORBIDDEN
from rollbench.learner.compute.adam import Adam
from rollbench.learner.dqn.networks import DQNNetworks
from rollbench.learner.dqn.options import DQNOptions
from rollbench.learner.networks.layers import forward

ADAM_EPS = 1e-8


class DQNMinibatch(NamedTuple):
    """The transitions for one DQN gradient step."""

    # [2, n, features]: observations and next observations; not preprocessed if there is an encoder.
    x: Tensor
    actions: Tensor  # [n, 1]
    rewards: Tensor  # [n]
    discounts: Tensor  # [n]
    weights: Tensor  # [n]
    next_masks: Tensor | None = None  # [n, actions], true where an action is allowed


def dueling_q(outputs: Tensor) -> Tensor:
    """Compute Q = V + A − mean A (Wang et al. 2016) from `[n, actions + 1]` outputs, V last."""
    advantages, values = outputs[:, :-1], outputs[:, -1:]
    return values + advantages - advantages.mean(1, keepdim=True)


def double_q_targets(rows: DQNMinibatch, next_q: Tensor, next_target_q: Tensor) -> Tensor:
    """Compute the Double DQN targets (van Hasselt et al. 2016), `[n]`.

        target = r + discount · Q_target(s', a'), where a' = argmax Q_online(s', ·)

    Only allowed actions are considered for a'. `next_q` and `next_target_q` are `[n, actions]`.
    """
    if rows.next_masks is not None:
        next_q = next_q.masked_fill(~rows.next_masks, FORBIDDEN)
    next_values = next_target_q.gather(1, next_q.argmax(1, keepdim=True)).squeeze(1)
    return rows.rewards + rows.discounts * next_values


class PlainDQN:
    def __init__(self, networks: DQNNetworks, options: DQNOptions, adam: type[Adam]) -> None:
        self._networks = networks
        self.optimizer = adam(networks.parameters, ADAM_EPS, options.max_grad_norm)
        for tensor in networks.parameters.tensors:
            tensor.requires_grad_()

    def step(self, rows: DQNMinibatch, learning_rate: Tensor, td_errors: Tensor) -> None:
        """Take one gradient step, and write the TD errors from before it to `td_errors`, `[n]`."""
        x, next_x = rows.x
        self.targets = targets = double_q_targets(
            rows, self._q(next_x), self._q(next_x, target=True)
        )
        self._networks.parameters.flat_grad.zero_()
        with torch.enable_grad():
            errors = self._q(x).gather(1, rows.actions).squeeze(1) - targets
            (0.5 * rows.weights * errors.square()).mean().backward()
        td_errors.copy_(errors)
        self.optimizer.step(learning_rate)

    def _q(self, x: Tensor, target: bool = False) -> Tensor:
        networks = self._networks
        if networks.encoders:
            x = networks.encoders[target](x)
        return dueling_q(forward(networks.target if target else networks.online, x, torch.relu))
