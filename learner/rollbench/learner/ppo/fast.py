"""PPO's gradient step with its derivatives written out. A test holds it equal to `PlainPPO`."""

import torch
from torch import Tensor

from rollbench.core.hyperparameters import PPOSettings
from rollbench.core.spaces import FORBIDDEN
from rollbench.learner.engine.kernels import Kernels, View, run
from rollbench.learner.engine.passes import Pass, input_buffer
from rollbench.learner.networks.layers import grad_of
from rollbench.learner.ppo.networks import PPONetworks
from rollbench.learner.ppo.plain import ADAM_EPS, HALF_LOG_TAU, Rows


class FastPPO:
    def __init__(self, networks: PPONetworks, settings: PPOSettings, kernels: Kernels) -> None:
        self._networks, self._settings, self._kernels = networks, settings, kernels
        self.optimizer = kernels.adam(networks.parameters, ADAM_EPS, settings.max_grad_norm)
        first = networks.hidden[0].weight
        x = input_buffer(1, first.shape[1], settings.minibatch_size, first.device)
        hidden = Pass(networks.hidden, ["tanh"] * len(networks.hidden), x, kernels)
        policy = Pass([networks.policy_head], ["linear"], hidden.out[:1], kernels)
        value = Pass([networks.value_head], ["linear"], hidden.out[1:], kernels)
        self._forward = kernels.twins(hidden.forward, hidden.work)
        self._forward += policy.forward() + value.forward()
        self._backward = value.backward(x_grad=hidden.out_grad[1:])
        self._backward += policy.backward(x_grad=hidden.out_grad[:1])
        self._backward += kernels.twins(hidden.backward, hidden.work)
        self._x, self._values = x[0].T, value.out[0, 0]
        self._values_grad = kernels.view(value.out_grad[0, 0])
        self._head: _Categorical | _Choices | _Gaussian
        if networks.gaussian:
            self._head = _Gaussian(policy, networks.log_std, kernels)
        elif networks.choices:
            self._head = _Choices(policy, networks.choices, kernels)
        else:
            self._head = _Categorical(policy, kernels)

    def evaluate(self, x: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        n, chunk = len(actions), len(self._x)
        log_probs, values = [], []
        pieces = zip(x[:n].split(chunk), actions.split(chunk), strict=True)
        for index, (some_x, some_actions) in enumerate(pieces):
            if masks is not None:
                self._allow(masks[index * chunk : (index + 1) * chunk])
            self._x.copy_(some_x)
            run(self._forward)
            log_probs.append(
                torch.as_tensor(self._head.log_probs(self._kernels.view(some_actions)))
            )
            values.append(self._values.clone())
        return torch.cat(log_probs), torch.cat([*values, self._networks.value(x[n:])])

    def step(self, rows: Rows, learning_rate: Tensor) -> None:
        settings, xp, view = self._settings, self._kernels.xp, self._kernels.view
        _, actions, old_log_probs, advantages, targets, weights = map(view, rows[:-1])
        if rows.masks is not None:
            self._allow(rows.masks)
        self._x.copy_(rows.x)
        run(self._forward)
        shares = weights / len(weights)
        ratios = xp.exp(self._head.log_probs(actions) - old_log_probs)
        gains = ratios * advantages
        clipped = ratios.clip(1 - settings.clip_range, 1 + settings.clip_range) * advantages
        # A ratio is its own derivative by the log-probability. Where the clip binds there is none.
        log_prob_weights = shares * xp.where(gains > clipped, 0, gains)
        self._head.backward(
            log_prob_weights, settings.entropy_coef * shares if settings.entropy_coef else None
        )
        errors = view(self._values) - targets
        xp.multiply(errors, 2 * settings.value_coef * shares, out=self._values_grad)
        run(self._backward)
        self.optimizer.step(learning_rate)

    def _allow(self, masks: Tensor) -> None:
        assert isinstance(self._head, _Choices)
        self._head.allow(self._kernels.view(masks))


class _Categorical:
    """Logits of `[actions, n]`.

    `backward` follows `log_probs`, and writes the gradient of −Σ(log_prob_weights·log p + bonuses·entropy).
    """

    def __init__(self, head: Pass, kernels: Kernels) -> None:
        self._xp = kernels.xp
        self._logits, self._grad = kernels.view(head.out[0]), kernels.view(head.out_grad[0])
        self._indices = kernels.view(torch.arange(len(self._grad), device=head.out.device)[:, None])

    def log_probs(self, actions: View) -> View:
        xp = self._xp
        shifted = self._logits - xp.amax(self._logits, 0)
        self._table = shifted - xp.log(xp.exp(shifted).sum(0))
        self._taken = self._indices == actions.T
        return (self._table * self._taken).sum(0)

    def backward(self, log_prob_weights: View, bonuses: View | None) -> None:
        probs = self._xp.exp(self._table)
        self._xp.subtract(log_prob_weights * probs, log_prob_weights * self._taken, out=self._grad)
        if bonuses is not None:
            terms = probs * self._table
            self._grad += bonuses * (terms - probs * terms.sum(0))


class _Choices:
    """Several categoricals, or a masked one, as `[choices, longest, n]`, used in the same way."""

    def __init__(self, head: Pass, choices: tuple[Tensor, Tensor], kernels: Kernels) -> None:
        places, real = choices
        self._xp, view = kernels.xp, kernels.view
        self._logits, self._grad = view(head.out[0]), view(head.out_grad[0])
        self._places, self._real = view(places), view(real[:, :, None])
        self._allowed = self._real
        self._options = view(torch.arange(places.shape[1], device=places.device)[:, None])
        # A stable sort brings the real places first, in the logits' order.
        self._unpadded = view((~real).flatten().long().argsort(stable=True)[: len(self._grad)])

    def allow(self, masks: View) -> None:
        self._allowed = self._real & masks.T[self._places]

    def log_probs(self, actions: View) -> View:
        xp = self._xp
        logits = xp.where(self._allowed, self._logits[self._places], FORBIDDEN)
        shifted = logits - xp.amax(logits, 1)[:, None]
        self._table = shifted - xp.log(xp.exp(shifted).sum(1))[:, None]
        self._taken = self._options == actions.T[:, None]
        return (self._table * self._taken).sum((0, 1))

    def backward(self, log_prob_weights: View, bonuses: View | None) -> None:
        probs = self._xp.exp(self._table)
        grad = log_prob_weights * probs - log_prob_weights * self._taken
        if bonuses is not None:
            terms = probs * self._table
            grad += bonuses * (terms - probs * terms.sum(1)[:, None])
        self._grad[...] = (grad * self._allowed).reshape(-1, len(log_prob_weights))[self._unpadded]


class _Gaussian:
    """Means of `[size, n]`, used in the same way."""

    def __init__(self, head: Pass, log_std: Tensor, kernels: Kernels) -> None:
        self._xp = kernels.xp
        self._means, self._grad = kernels.view(head.out[0]), kernels.view(head.out_grad[0])
        self._log_std = kernels.view(log_std[:, None])
        self._log_std_grad = kernels.view(grad_of(log_std))

    def log_probs(self, actions: View) -> View:
        self._std = self._xp.exp(self._log_std)
        self._deviations = (self._means - actions.T) / self._std
        self._squares = self._deviations * self._deviations
        return -0.5 * self._squares.sum(0) - (self._log_std + HALF_LOG_TAU).sum()

    def backward(self, log_prob_weights: View, bonuses: View | None) -> None:
        self._xp.divide(log_prob_weights * self._deviations, self._std, out=self._grad)
        self._xp.sum(log_prob_weights * (1 - self._squares), 1, out=self._log_std_grad)
        if bonuses is not None:
            self._log_std_grad -= bonuses.sum()
