"""SAC's gradient step with hand-written derivatives. A test checks it against `PlainSAC`."""

import math

from torch import Tensor

from rollbench.core.models.distributions import HALF_LOG_TAU, LOG_STD_MAX, LOG_STD_MIN
from rollbench.learner.compute.kernels import Activation, Kernels, Program, run
from rollbench.learner.compute.passes import Pass, input_buffer
from rollbench.learner.networks.layers import grad_of
from rollbench.learner.sac.networks import SACNetworks
from rollbench.learner.sac.options import SACOptions
from rollbench.learner.sac.plain import ADAM_EPS, SACMinibatch

_LOG_DENSITY_OFFSET = HALF_LOG_TAU + 2 * math.log(2)


class FastSAC:
    def __init__(self, networks: SACNetworks, options: SACOptions, kernels: Kernels) -> None:
        self._networks, self._options, self._kernels = networks, options, kernels
        self.actor_optimizer = kernels.adam(networks.actor_parameters, ADAM_EPS)
        self.critic_optimizer = kernels.adam(networks.critic_parameters, ADAM_EPS)
        features, size, n = networks.features, networks.actions, options.batch_size
        activations: list[Activation] = ["relu" for _ in networks.actor[1:]]
        activations.append("linear")
        # pairs[0] holds the observations and actions, for the critics. pairs[1] holds the next
        # observations and actions, for the target critics.
        pairs = input_buffer(2, features + size, n, networks.log_temperature.device)
        actor = Pass(networks.actor, activations, pairs[:, :features], kernels)
        critics = Pass(networks.critics, activations, pairs[:1], kernels)
        targets = Pass(networks.targets, activations, pairs[1:], kernels)
        q_slopes = pairs.new_zeros(2, size, n)  # ∂Q/∂action, for each critic

        def values(lane: slice) -> Program:
            return targets.forward(lane) + critics.forward(lane)

        def values_and_slopes(lane: slice) -> Program:
            seed = kernels.fill(critics.out_grad[lane], 1)
            return critics.forward(lane) + seed + critics.backward(lane, q_slopes, learn=False)

        self._actor_forward = kernels.twins(actor.forward, actor.work)
        self._actor_backward = actor.backward()
        self._values = kernels.twins(values, critics.work)
        self._critics_backward = kernels.twins(critics.backward, critics.work)
        self._values_and_slopes = kernels.twins(values_and_slopes, critics.work)

        view = kernels.view
        self._x, self._actions = map(view, pairs.split([features, size], 1))
        self._means, self._raw_log_std = map(view, actor.out.chunk(2, 1))
        self._means_grad, self._log_std_grad = map(view, actor.out_grad[0].chunk(2))
        self._q, self._q_grad = view(critics.out[:, 0]), view(critics.out_grad[:, 0])
        self._next_q, self._q_slopes = view(targets.out[:, 0]), view(q_slopes)
        self._log_temperature = view(networks.log_temperature)
        self._log_temperature_grad = view(grad_of(networks.log_temperature))

    def step(self, rows: SACMinibatch, learning_rate: Tensor, td_errors: Tensor) -> None:
        networks, options, xp = self._networks, self._options, self._kernels.xp
        x, noise, taken, rewards, discounts, weights = map(self._kernels.view, rows)
        n, noise, temperature = len(rewards), noise.mT, xp.exp(self._log_temperature)

        # The critics' step does not change the actor, so one pass serves both sets of observations.
        self._x[...] = x.mT
        run(self._actor_forward)
        log_std = self._raw_log_std.clip(LOG_STD_MIN, LOG_STD_MAX)
        offsets = xp.exp(log_std) * noise
        draws = self._means + offsets
        actions, next_actions = xp.tanh(draws)
        # log(1 − tanh² u) = 2·log 2 + d − 2·log(1 + exp d), where d = −2·|u|
        decay = -2 * abs(draws)
        terms = 2 * xp.log1p(xp.exp(decay)) - decay - log_std - 0.5 * noise * noise
        log_probs, next_log_probs = (terms - _LOG_DENSITY_OFFSET).sum(1)

        self._actions[0], self._actions[1] = taken.T, next_actions
        run(self._values)
        next_values = xp.minimum(*self._next_q) - temperature * next_log_probs
        targets = rewards + discounts * next_values
        errors = xp.subtract(self._q, targets, out=self._kernels.view(td_errors))
        xp.multiply(errors, weights / n, out=self._q_grad)
        run(self._critics_backward)
        self.critic_optimizer.step(learning_rate)
        networks.target_parameters.flat.lerp_(networks.critic_parameters.flat, options.tau)

        self._actions[0] = actions
        run(self._values_and_slopes)
        # The gradient of min(Q₁, Q₂) is the lower critic's, or the mean of the two in a tie.
        first, second = self._q_slopes
        q_slopes = first + (second - first) * (0.5 + 0.5 * xp.sign(self._q[0] - self._q[1]))
        # For a Gaussian sample u: ∂tanh(u)/∂u = 1 − tanh² u, and ∂log π/∂u = 2·tanh u.
        draws_grad = 2 * temperature * actions - q_slopes * (1 - actions * actions)
        xp.divide(draws_grad, n, out=self._means_grad)
        unclamped = log_std[0] == self._raw_log_std[0]
        xp.divide((draws_grad * offsets[0] - temperature) * unclamped, n, out=self._log_std_grad)
        self._log_temperature_grad[...] = networks.actions - log_probs.mean()
        run(self._actor_backward)
        self.actor_optimizer.step(learning_rate)
        self.latest = self._q, log_probs
