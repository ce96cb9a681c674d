"""PPO's gradient step with its derivatives written out. A test holds it equal to `PlainPPO`."""

import torch
from torch import Tensor

from rollbench.core.hyperparameters import PPOSettings
from rollbench.learner.adam import FusedAdam
from rollbench.learner.kernels import Kernels, run
from rollbench.learner.networks import grad_of
from rollbench.learner.passes import Pass, input_buffer
from rollbench.learner.ppo_networks import PPONetworks
from rollbench.learner.ppo_plain import ADAM_EPS, HALF_LOG_TAU, Rows


class FastPPO:
    def __init__(self, networks: PPONetworks, settings: PPOSettings, kernels: Kernels) -> None:
        self._networks, self._settings = networks, settings
        self.optimizer = FusedAdam(networks.parameters, ADAM_EPS, settings.max_grad_norm)
        first = networks.hidden[0].weight
        x = input_buffer(1, first.shape[1], settings.minibatch_size, first.device)
        hidden = Pass(networks.hidden, ["tanh"] * len(networks.hidden), x, kernels)
        policy = Pass([networks.policy_head], ["linear"], hidden.out[:1], kernels)
        value = Pass([networks.value_head], ["linear"], hidden.out[1:], kernels)
        self._forward = hidden.forward + policy.forward + value.forward
        self._backward = (
            value.backward(learn=True, x_grad=hidden.out_grad[1:])
            + policy.backward(learn=True, x_grad=hidden.out_grad[:1])
            + hidden.backward(learn=True)
        )
        self._x = x[0].T
        self._values, self._values_grad = value.out[0, 0], value.out_grad[0, 0]
        head = (policy.out[0], policy.out_grad[0])
        self._head = (
            _Gaussian(*head, networks.log_std) if networks.gaussian else _Categorical(*head)
        )

    def evaluate(self, x: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        n, chunk = len(actions), len(self._x)
        log_probs, values = [], []
        for some_x, some_actions in zip(x[:n].split(chunk), actions.split(chunk), strict=True):
            self._x.copy_(some_x)
            run(self._forward)
            log_probs.append(self._head.log_probs(some_actions))
            values.append(self._values.clone())
        return torch.cat(log_probs), torch.cat([*values, self._networks.value(x[n:])])

    def step(self, rows: Rows, learning_rate: Tensor) -> None:
        settings = self._settings
        self._x.copy_(rows.x)
        run(self._forward)
        shares = rows.weights / len(self._values)
        ratios = self._head.log_probs(rows.actions).sub_(rows.log_probs).exp_()
        clipped = ratios.clamp(1 - settings.clip_range, 1 + settings.clip_range)
        gains = ratios.mul_(rows.advantages)
        # A ratio is its own derivative by the log-probability. Where the clip binds there is none.
        pulls = gains.masked_fill_(gains > clipped.mul_(rows.advantages), 0).mul_(shares)
        self._head.backward(
            pulls, shares * settings.entropy_coef if settings.entropy_coef else None
        )
        torch.sub(self._values, rows.targets, out=self._values_grad)
        self._values_grad.mul_(shares.mul_(2 * settings.value_coef))
        run(self._backward)
        self.optimizer.step(learning_rate)


class _Categorical:
    """Logits of `[actions, n]`.

    `backward` follows `log_probs`, and writes the gradient of −Σ(pulls·log p + bonuses·entropy).
    """

    def __init__(self, logits: Tensor, grad: Tensor) -> None:
        self._logits, self._grad = logits, grad

    def log_probs(self, actions: Tensor) -> Tensor:
        self._table, self._taken = self._logits.log_softmax(0), actions.T
        return self._table.gather(0, self._taken).view(-1)

    def backward(self, pulls: Tensor, bonuses: Tensor | None) -> None:
        probs = self._table.exp()
        torch.mul(probs, pulls, out=self._grad).scatter_add_(0, self._taken, pulls.neg_()[None])
        if bonuses is not None:
            terms = probs * self._table
            self._grad.addcmul_(terms.addcmul_(probs, terms.sum(0), value=-1), bonuses)


class _Gaussian:
    """Means of `[size, n]`, used in the same way."""

    def __init__(self, means: Tensor, grad: Tensor, log_std: Tensor) -> None:
        self._means, self._grad = means, grad
        self._log_std, self._log_std_grad = log_std[:, None], grad_of(log_std)

    def log_probs(self, actions: Tensor) -> Tensor:
        self._std = self._log_std.exp()
        self._deviations = (self._means - actions.T).div_(self._std)
        self._squares = self._deviations.square()
        return torch.add(-HALF_LOG_TAU - self._log_std, self._squares, alpha=-0.5).sum(0)

    def backward(self, pulls: Tensor, bonuses: Tensor | None) -> None:
        torch.mul(self._deviations, pulls, out=self._grad).div_(self._std)
        terms = torch.addcmul(pulls, self._squares, pulls, value=-1)
        torch.sum(terms if bonuses is None else terms.sub_(bonuses), 1, out=self._log_std_grad)
