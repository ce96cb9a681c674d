"""PPO's gradient step with hand-written derivatives. A test checks it against `PlainPPO`."""

import torch
from torch import Tensor

from rollbench.core.models.distributions import Categorical, Gaussian, View
from rollbench.learner.compute.kernels import Kernels, Program, run
from rollbench.learner.compute.passes import Pass, input_buffer
from rollbench.learner.compute.update import write_scalars
from rollbench.learner.networks.layers import grad_of
from rollbench.learner.ppo.networks import PPONetworks
from rollbench.learner.ppo.options import PPOOptions
from rollbench.learner.ppo.plain import ADAM_EPS, PPORows, step_diagnostics


class FastPPO:
    def __init__(self, networks: PPONetworks, options: PPOOptions, kernels: Kernels) -> None:
        self._networks, self._options, self._kernels = networks, options, kernels
        self.optimizer = kernels.adam(networks.parameters, ADAM_EPS, options.max_grad_norm)
        first = networks.hidden[0].weight
        x = input_buffer(1, first.shape[1], options.minibatch_size, first.device)
        hidden = Pass(networks.hidden, ["tanh"] * len(networks.hidden), x, kernels)
        policy = Pass([networks.policy_head], ["linear"], hidden.out[:1], kernels)
        value = Pass([networks.value_head], ["linear"], hidden.out[1:], kernels)
        heads = [policy, value]

        def forward(lane: slice) -> Program:
            return hidden.forward(lane) + [call for head in heads[lane] for call in head.forward()]

        def backward(lane: slice) -> Program:
            pairs = zip(heads[lane], hidden.out_grad[lane].split(1), strict=True)
            parts = [head.backward(x_grad=below, in_a_lane=True) for head, below in pairs]
            return [call for part in parts for call in part] + hidden.backward(lane)

        self._forward = kernels.twins(forward, hidden.work)
        self._backward = kernels.twins(backward, hidden.work)
        self._x, self._values = x[0].T, value.out[0, 0]
        self._values_grad = kernels.view(value.out_grad[0, 0])
        view, device = kernels.view, first.device
        self._outputs, self._outputs_grad = view(policy.out[0]), view(policy.out_grad[0])
        self._distribution = (
            Categorical(networks.counts, kernels.xp, lambda a: view(torch.tensor(a, device=device)))
            if networks.counts
            else Gaussian(view(networks.log_std), kernels.xp, view(grad_of(networks.log_std)))
        )

    def evaluate(self, x: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        n, chunk = len(actions), len(self._x)
        log_probs, values = [], []
        for start in range(0, n, chunk):
            rows = slice(start, start + chunk)
            some = self._log_probs(x[rows], actions[rows], None if masks is None else masks[rows])
            log_probs.append(torch.as_tensor(some))
            values.append(self._values.clone())
        return torch.cat(log_probs), torch.cat([*values, self._networks.value(x[n:])])

    def step(self, rows: PPORows, learning_rate: Tensor, diagnostics: Tensor | None = None) -> None:
        options, xp, view = self._options, self._kernels.xp, self._kernels.view
        old_log_probs, advantages, targets, weights = map(view, rows[2:6])
        shares = weights / len(weights)
        log_ratios = self._log_probs(rows.x, rows.actions, rows.masks) - old_log_probs
        ratios = xp.exp(log_ratios)
        gains = ratios * advantages
        clipped = ratios.clip(1 - options.clip_range, 1 + options.clip_range) * advantages
        # d(ratio)/d(log p) = ratio. The gradient is zero where the clipped term is the smaller.
        log_prob_weights = shares * xp.where(gains > clipped, 0, gains)
        entropy_weights = options.entropy_coef * shares if options.entropy_coef else None
        self._distribution.gradient(log_prob_weights, entropy_weights, self._outputs_grad)
        errors = view(self._values) - targets
        xp.multiply(errors, 2 * options.value_coef * shares, out=self._values_grad)
        run(self._backward)
        entropy = None if diagnostics is None else self._distribution.mean_entropy()
        self.optimizer.step(learning_rate)
        if diagnostics is not None:
            rest = step_diagnostics(xp, log_ratios, advantages, errors, options.clip_range)
            write_scalars([entropy, self.optimizer.gradient_norm(), *rest], view(diagnostics))

    def _log_probs(self, x: Tensor, actions: Tensor, masks: Tensor | None) -> View:
        """Run the policy and value networks on a minibatch, and return its log-probabilities."""
        view = self._kernels.view
        self._x.copy_(x)
        run(self._forward)
        allowed: View = None if masks is None else view(masks)
        return self._distribution.log_probs(self._outputs, view(actions), allowed)
