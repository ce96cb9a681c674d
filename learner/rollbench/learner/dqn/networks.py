"""DQN's dueling network and its target."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rollbench.core.models.policy import PolicySpec
from rollbench.learner.networks.encoder import LearnerEncoder
from rollbench.learner.networks.layers import Parameters, init_uniform, layer_shapes


class DQNNetworks:
    """The last layer gives each action's advantage, and then the state's value."""

    def __init__(
        self,
        spec: PolicySpec,
        device: torch.device,
        rng: np.random.Generator,
        encoders: Sequence[LearnerEncoder] = (),  # the network's and the target's, or none
    ) -> None:
        self.encoders = encoders
        shapes = layer_shapes(1, (*spec.widths[:-1], spec.outputs + 1))
        trained, targets = [each.trained for each in encoders] or ([], [])
        self.parameters = Parameters(shapes, device, trained)
        self.target_parameters = Parameters(shapes, device, targets)
        self.online, self.target = self.parameters.layers(), self.target_parameters.layers()
        for layer in self.online:
            init_uniform(layer, rng)
        self.target_parameters.flat.copy_(self.parameters.flat)
        for own, target in zip(*(each.constants for each in encoders), strict=True):
            target.copy_(own)

    def published(self) -> list[Tensor]:
        """Without the value, which changes no action's rank."""
        *tensors, weight, bias = self.parameters.tensors
        layers = [tensor.reshape(-1) for tensor in (*tensors, weight[..., :-1], bias[..., :-1])]
        return [*(self.encoders[0].published() if self.encoders else ()), *layers]
