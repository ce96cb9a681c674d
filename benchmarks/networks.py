"""A user's `--network` with the layers of the built-in MLP in the matched PPO workload."""

import torch
from torch import nn


class Towers(nn.Module):
    """Two separate 64×64 tanh networks, whose outputs are joined.

    The policy and value heads each read both, which is slightly more work than the built-in MLP
    does.
    """

    def __init__(self, shape):
        super().__init__()
        self.towers = nn.ModuleList(
            nn.Sequential(nn.Linear(shape[0], 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh())
            for _ in range(2)
        )

    def forward(self, obs):
        return torch.cat([tower(obs) for tower in self.towers], 1)
