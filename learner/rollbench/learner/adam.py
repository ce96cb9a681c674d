"""Adam over flat parameters. Importing `torch.optim`'s would cost a second of start-up."""

import torch
from torch import Tensor

from rollbench.learner.networks import Parameters

BETA1, BETA2 = 0.9, 0.999


class Adam:
    def __init__(self, parameters: Parameters, eps: float, max_norm: float | None = None) -> None:
        self.values, self.grad = parameters.flat, parameters.flat_grad
        self.eps, self.max_norm = eps, max_norm
        self.mean = torch.zeros_like(self.values)
        self.square = torch.zeros_like(self.values)
        self.steps = self.values.new_zeros(())

    def state(self) -> list[Tensor]:
        return [self.values, self.mean, self.square, self.steps]

    def step(self, learning_rate: Tensor) -> None:
        if self.max_norm is not None:
            self.grad *= (self.max_norm / (self.grad.norm() + 1e-6)).clamp_(max=1)
        self.steps += 1
        self.mean.lerp_(self.grad, 1 - BETA1)
        self.square.lerp_(self.grad.square(), 1 - BETA2)
        spread = (self.square / (1 - BETA2**self.steps)).sqrt_().add_(self.eps)
        self.values -= learning_rate / (1 - BETA1**self.steps) * self.mean / spread
