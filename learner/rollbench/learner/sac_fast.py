"""SAC's gradient step with its derivatives written out. A test holds it equal to `PlainSAC`."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from rollbench.core.hyperparameters import SACSettings
from rollbench.core.weights import LOG_STD_MAX, LOG_STD_MIN
from rollbench.learner.adam import FusedAdam
from rollbench.learner.kernels import Activation, Kernels, run
from rollbench.learner.networks import grad_of
from rollbench.learner.passes import Pass, input_buffer
from rollbench.learner.sac_networks import SACNetworks
from rollbench.learner.sac_plain import ADAM_EPS, Transitions, soft_targets

_LOG_DENSITY_OFFSET = 0.5 * math.log(math.tau) + 2 * math.log(2)


class FastSAC:
    def __init__(self, networks: SACNetworks, settings: SACSettings, kernels: Kernels) -> None:
        self._networks, self._settings = networks, settings
        self.actor_optimizer = FusedAdam(networks.actor_parameters, ADAM_EPS)
        self.critic_optimizer = FusedAdam(networks.critic_parameters, ADAM_EPS)
        features, size, n = networks.features, networks.actions, settings.batch_size
        activations: list[Activation] = ["relu" for _ in networks.actor[1:]]
        activations.append("linear")
        # The critics read the first copy: observation and action. The targets read the next ones.
        pairs = input_buffer(2, features + size, n, networks.log_temperature.device)
        self._x, self._actions = pairs.split([features, size], 1)
        self._actor = Pass(networks.actor, activations, self._x, kernels)
        self._critics = Pass(networks.critics, activations, pairs[:1], kernels)
        self._targets = Pass(networks.targets, activations, pairs[1:], kernels)
        self._q, self._q_grad = self._critics.out[:, 0], self._critics.out_grad[:, 0]
        self._actions_grad = pairs.new_zeros(2, size, n)  # through each twin
        self._critics_backward = self._critics.backward(learn=True)
        self._actions_backward = self._critics.backward(learn=False, x_grad=self._actions_grad)
        self._actor_backward = self._actor.backward(learn=True)

    def step(self, rows: Transitions, learning_rate: Tensor, td_errors: Tensor) -> None:
        networks, settings, n = self._networks, self._settings, self._settings.batch_size
        temperature = networks.log_temperature.exp()

        # The critics' step leaves the actor alone, so one pass serves both observations.
        self._x.copy_(rows.x.mT)
        run(self._actor.forward)
        means, raw_log_std = self._actor.out.chunk(2, 1)
        log_std, noise = raw_log_std.clamp(LOG_STD_MIN, LOG_STD_MAX), rows.noise.mT
        offsets = log_std.exp().mul_(noise)
        draws = means + offsets
        actions, next_actions = draws.tanh()
        terms = softplus(draws, beta=-2).mul_(-4).add_(draws, alpha=2).sub_(log_std)
        terms.addcmul_(noise, noise, value=-0.5).sub_(_LOG_DENSITY_OFFSET)
        log_probs, next_log_probs = terms.sum(1)

        torch.stack([rows.actions.T, next_actions], out=self._actions)
        run(self._targets.forward)
        next_q = self._targets.out[:, 0]
        targets = soft_targets(rows, next_q, next_log_probs, temperature, settings.gamma)
        run(self._critics.forward)
        torch.sub(self._q, targets, out=td_errors)
        torch.mul(td_errors, rows.weights, out=self._q_grad).div_(n)
        run(self._critics_backward)
        self.critic_optimizer.step(learning_rate)
        networks.target_parameters.flat.lerp_(networks.critic_parameters.flat, settings.tau)

        self._actions[0].copy_(actions)
        run(self._critics.forward)
        # −1/n for the lower twin and 0 for the higher. A tie is shared.
        torch.sub(self._q, self._q.flip(0), out=self._q_grad).sign_().sub_(1).div_(2 * n)
        run(self._actions_backward)
        means_grad, log_std_grad = self._actor.out_grad[0].chunk(2)
        entropy_share = temperature / n
        # By a draw u, the derivative of tanh u is 1 − tanh² u, and that of log π is 2·tanh u.
        torch.ops.aten.tanh_backward(self._actions_grad.sum(0), actions, grad_input=means_grad)
        means_grad.addcmul_(actions, entropy_share, value=2)
        torch.mul(means_grad, offsets[0], out=log_std_grad).sub_(entropy_share)
        log_std_grad.masked_fill_(log_std[0] != raw_log_std[0], 0)
        run(self._actor_backward)
        grad_of(networks.log_temperature).copy_(networks.actions - log_probs.mean())
        self.actor_optimizer.step(learning_rate)
