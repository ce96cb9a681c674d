"""A network for which a small minibatch is expensive."""

import time

import torch
from torch import nn


class SlowSteps(nn.Linear):
    """Each gradient step waits for 30 ms, whatever its size."""

    def __init__(self, shape):
        super().__init__(shape[0], 4)

    def forward(self, obs):
        time.sleep(0.03 * torch.is_grad_enabled())
        return super().forward(obs)
