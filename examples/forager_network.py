"""A network for forager.py that treats the berries as a set, whatever their order."""

import torch
from torch import nn


class SetNetwork(nn.Module):
    def __init__(self, shapes):
        """Build the layers from the shape of each part of the observation.

        Here `shapes` is {"berries": (3, 2), "steps_left": (1,), "action_mask": (4,)}.
        """
        super().__init__()
        self.each = nn.Sequential(nn.Linear(shapes["berries"][1], 32), nn.ReLU(), nn.Linear(32, 32))
        self.together = nn.Sequential(nn.Linear(32 + shapes["steps_left"][0], 64), nn.Tanh())

    def forward(self, obs):
        """Map a dict of float32 `[rows, *shape]` observations to `[rows, features]`.

        rollbench adds the policy and value heads on top of these features.
        """
        pooled = self.each(obs["berries"]).amax(dim=1)
        return self.together(torch.cat([pooled, obs["steps_left"]], dim=1))
