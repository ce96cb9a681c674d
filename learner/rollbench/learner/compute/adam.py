"""The Adam optimizer (Kingma and Ba 2015), over one flat tensor of parameters.

It replaces `torch.optim.Adam`, whose import would add a second to start-up.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from rollbench.core.models.distributions import View
from rollbench.learner.networks.layers import Parameters

BETA1, BETA2 = 0.9, 0.999


class Adam:
    """Adam in plain torch, which first clips the gradient's norm to `max_norm` if one is given.

    mean = β₁·mean + (1 − β₁)·grad
    square = β₂·square + (1 − β₂)·grad²
    values −= rate · (mean / (1 − β₁^t)) / (√(square / (1 − β₂^t)) + ε)
    """

    def __init__(self, parameters: Parameters, eps: float, max_norm: float | None = None) -> None:
        self.values, self.grad = parameters.flat, parameters.flat_grad
        self.eps, self.max_norm = eps, max_norm
        self.mean = torch.zeros_like(self.values)
        self.square = torch.zeros_like(self.values)
        self.steps = self.values.new_zeros(())
        self._norm: View = None

    def state(self) -> list[Tensor]:
        return [self.values, self.mean, self.square, self.steps]

    def gradient_norm(self) -> View:
        """Return the norm that the latest step's gradient had before clipping."""
        return self.grad.norm() if self.max_norm is None else self._norm

    def step(self, learning_rate: Tensor) -> None:
        if self.max_norm is not None:
            self._norm = self.grad.norm()
            self.grad *= (self.max_norm / (self._norm + 1e-6)).clamp_(max=1)
        self.steps += 1
        self.mean.lerp_(self.grad, 1 - BETA1)
        self.square.lerp_(self.grad.square(), 1 - BETA2)
        spread = (self.square / (1 - BETA2**self.steps)).sqrt_().add_(self.eps)
        self.values -= learning_rate / (1 - BETA1**self.steps) * self.mean / spread


class FusedAdam(Adam):
    """Adam with gradient clipping, in the one kernel of `torch.optim.Adam(fused=True)`."""

    def __init__(self, parameters: Parameters, eps: float, max_norm: float | None = None) -> None:
        from torch.optim.adam import adam  # Only a learner on a GPU needs this slow import.

        super().__init__(parameters, eps, max_norm)
        # The CUDA kernel assigns up to 65,536 values of a tensor to one thread block, so one flat
        # tensor would leave most of the GPU idle. Split it into the 32 pieces that one launch
        # accepts, each a multiple of the four values that a thread reads at once.
        length = 4 * math.ceil(len(self.values) / (4 * 32))
        whole = self.values, self.grad, self.mean, self.square
        values, grads, means, squares = (list(each.split(length)) for each in whole)
        self._counts = self.values.new_zeros(len(values))  # torch counts each piece's steps
        self._apply: Callable[..., None] = partial(
            adam,
            values,
            grads,
            means,
            squares,
            [],
            list(self._counts.unbind()),
            fused=True,
            capturable=self.values.is_cuda,
            amsgrad=False,
            beta1=BETA1,
            beta2=BETA2,
            eps=eps,
            weight_decay=0.0,
            maximize=False,
        )

    def step(self, learning_rate: Tensor) -> None:
        excess = None
        if self.max_norm is not None:
            self._norm = torch.linalg.vector_norm(self.grad)
            excess = (self._norm + 1e-6).div_(self.max_norm).clamp_(min=1)
        self._counts.copy_(self.steps)
        self.steps += 1
        self._apply(lr=learning_rate, grad_scale=excess)
