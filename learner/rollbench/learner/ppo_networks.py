"""PPO's policy and value networks."""

import math

import numpy as np
import torch
from torch import Tensor

from rollbench.core.weights import PolicySpec
from rollbench.learner.networks import Parameters, forward, init_orthogonal, layer_shapes

POLICY, VALUE = 0, 1


class PPONetworks:
    """Two separate MLPs. Their hidden layers have the same sizes, and are stored as twins."""

    def __init__(self, spec: PolicySpec, device: torch.device, rng: np.random.Generator) -> None:
        *widths, actions = spec.widths
        self.gaussian = spec.head == "gaussian"
        shapes = [
            *layer_shapes(2, widths),
            *layer_shapes(1, (widths[-1], actions)),
            *layer_shapes(1, (widths[-1], 1)),
            (actions if self.gaussian else 0,),
        ]
        self.parameters = Parameters(shapes, device)
        *self.hidden, self.policy_head, self.value_head = self.parameters.layers()
        self.log_std = self.parameters.tensors[-1]
        for layer in self.hidden:
            init_orthogonal(layer, math.sqrt(2), rng)
        init_orthogonal(self.policy_head, 0.01, rng)
        init_orthogonal(self.value_head, 1.0, rng)

    def policy(self, x: Tensor) -> Tensor:
        """Logits or means, `[n, actions]`."""
        return forward([self.policy_head], self._features(x, POLICY), torch.tanh)

    def value(self, x: Tensor) -> Tensor:
        return forward([self.value_head], self._features(x, VALUE), torch.tanh).squeeze(1)

    def published(self) -> list[Tensor]:
        """The policy's tensors, flat and in the order of `PolicySpec`."""
        layers = [*self.hidden, self.policy_head]
        return [*(t[POLICY].view(-1) for x in layers for t in (x.weight, x.bias)), self.log_std]

    def _features(self, x: Tensor, copy: int) -> Tensor:
        return forward(self.hidden, x, torch.tanh, copy).tanh()
