"""SAC's actor network, temperature, twin critics and target critics."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rollbench.core.models.policy import PolicySpec
from rollbench.learner.networks.encoder import LearnerEncoder
from rollbench.learner.networks.layers import Parameters, init_uniform, layer_shapes


class Encoders(NamedTuple):
    """SAC's three encoders. The two critics share one, and so do the two target critics."""

    actor: LearnerEncoder
    critics: LearnerEncoder
    targets: LearnerEncoder


class SACNetworks:
    def __init__(
        self,
        spec: PolicySpec,
        device: torch.device,
        rng: np.random.Generator,
        encoders: Encoders | None = None,
    ) -> None:
        self.encoders = encoders
        self.features, self.actions = spec.widths[0], spec.spaces.actions.size
        critic_shapes = layer_shapes(2, (self.features + self.actions, *spec.hidden, 1))
        actor, critics, targets = [each.trained for each in encoders] if encoders else ([], [], [])
        # Adam updates each value independently, so the temperature can share the actor's optimizer.
        self.actor_parameters = Parameters([*layer_shapes(1, spec.widths), ()], device, actor)
        self.critic_parameters = Parameters(critic_shapes, device, critics)
        self.target_parameters = Parameters(critic_shapes, device, targets)
        self.actor = self.actor_parameters.layers()
        self.log_temperature = self.actor_parameters.tensors[-1]
        self.critics = self.critic_parameters.layers()
        self.targets = self.target_parameters.layers()
        for layer in (*self.actor, *self.critics):
            init_uniform(layer, rng)
        self.target_parameters.flat.copy_(self.critic_parameters.flat)
        if encoders:
            pairs = zip(encoders.targets.constants, encoders.critics.constants, strict=True)
            for target, own in pairs:
                target.copy_(own)

    def published(self) -> list[Tensor]:
        """Return the actor network's tensors, flattened, in the order in which actors load them."""
        tensors = [tensor.view(-1) for layer in self.actor for tensor in (layer.weight, layer.bias)]
        return [*(self.encoders.actor.published() if self.encoders else ()), *tensors]
