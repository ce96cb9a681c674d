"""DQN's gradient step with hand-written derivatives. A test checks it against `PlainDQN`."""

import torch
from torch import Tensor

from rollbench.core.data.spaces import FORBIDDEN
from rollbench.core.models.distributions import View
from rollbench.learner.compute.kernels import Activation, Kernels, Program, run
from rollbench.learner.compute.passes import Pass, input_buffer
from rollbench.learner.dqn.networks import DQNNetworks
from rollbench.learner.dqn.options import DQNOptions
from rollbench.learner.dqn.plain import ADAM_EPS, DQNMinibatch


class FastDQN:
    def __init__(self, networks: DQNNetworks, options: DQNOptions, kernels: Kernels) -> None:
        self._kernels = kernels
        self.optimizer = kernels.adam(networks.parameters, ADAM_EPS, options.max_grad_norm)
        first = networks.online[0].weight
        activations: list[Activation] = ["relu" for _ in networks.online[1:]]
        activations.append("linear")
        x = input_buffer(2, first.shape[1], options.batch_size, first.device)
        online = Pass(networks.online, activations, x, kernels)
        # Two threads get one of the online network's passes each, and half of the target's rows.
        shares = x[1:].chunk(kernels.lanes, 2)
        targets = [Pass(networks.target, activations, share, kernels) for share in shares]

        def forward(lane: slice) -> Program:
            return online.forward(lane) + [call for t in targets[lane] for call in t.forward()]

        self._forward = kernels.twins(forward, online.work)
        self._backward = online.backward()

        view = kernels.view
        self._x, (self._outputs, self._next_outputs) = view(x), view(online.out)
        self._target_outputs = [view(target.out[0]) for target in targets]
        self._grad = view(online.out_grad[0])
        self._options = view(torch.arange(len(self._grad) - 1, device=first.device)[:, None])

    def step(self, rows: DQNMinibatch, learning_rate: Tensor, td_errors: Tensor) -> None:
        xp, view = self._kernels.xp, self._kernels.view
        x, actions, rewards, discounts, weights = map(view, rows[:-1])
        self._x[...] = x.mT
        run(self._forward)
        next_advantages = self._next_outputs[:-1]
        if rows.next_masks is not None:
            next_advantages = xp.where(view(rows.next_masks).T, next_advantages, FORBIDDEN)
        target_outputs = xp.concatenate(self._target_outputs, 1)
        next_values = _q(target_outputs, self._options == next_advantages.argmax(0))
        taken = self._options == actions.T
        self.targets = rewards + discounts * next_values
        errors = xp.subtract(_q(self._outputs, taken), self.targets, out=view(td_errors))
        # With Q = V + A − mean A: ∂Q/∂V = 1, and ∂Q/∂A = one-hot(action) − 1/actions.
        slopes = errors * weights / len(weights)
        self._grad[:-1] = slopes * taken - slopes / len(taken)
        self._grad[-1] = slopes
        run(self._backward)
        self.optimizer.step(learning_rate)


def _q(outputs: View, chosen: View) -> View:
    """Return the dueling Q-value, V + A − mean A, of one chosen action in each of `n` rows.

    `outputs` is `[actions + 1, n]`, with V last. `chosen` is one-hot, `[actions, n]`.
    """
    advantages = outputs[:-1]
    return outputs[-1] + (advantages * chosen).sum(0) - advantages.sum(0) / len(advantages)
