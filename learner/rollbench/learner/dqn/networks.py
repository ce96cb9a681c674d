"""DQN's dueling Q-network and its target network."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rollbench.core.models.policy import PolicySpec
from rollbench.learner.networks.encoder import LearnerEncoder
from rollbench.learner.networks.layers import Parameters, init_uniform, layer_shapes


class DQNNetworks:
    """The online and target Q-networks. Each outputs every action's advantage, then the value."""

    def __init__(
        self,
        spec: PolicySpec,
        device: torch.device,
        rng: np.random.Generator,
        encoders: Sequence[LearnerEncoder] = (),  # the online and the target encoder, or none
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
        """Return the online network's flat tensors for the actors, without the value output.

        Actors do not need the state's value, because it does not change which action is best.
        """
        *tensors, weight, bias = self.parameters.tensors
        layers = [tensor.reshape(-1) for tensor in (*tensors, weight[..., :-1], bias[..., :-1])]
        return [*(self.encoders[0].published() if self.encoders else ()), *layers]
