"""PPO's policy and value networks."""

import math

import numpy as np
import torch
from torch import Tensor

from rollbench.core.models.policy import PolicySpec
from rollbench.learner.networks.encoder import LearnerEncoder
from rollbench.learner.networks.head import Head
from rollbench.learner.networks.layers import Parameters, forward, init_orthogonal, layer_shapes

POLICY, VALUE = 0, 1


class PPONetworks:
    """PPO's policy and value MLPs, whose hidden layers have the same shapes and are stacked.

    With an encoder or a recurrent cell, the policy and value heads share one network instead.
    """

    def __init__(
        self,
        spec: PolicySpec,
        device: torch.device,
        rng: np.random.Generator,
        encoder: LearnerEncoder | None = None,
    ) -> None:
        self.encoder, self.memory = encoder, spec.memory
        self.counts = spec.spaces.actions.counts
        *below, (width, actions) = spec.layers
        shapes = [
            *(shape for pair in below for shape in layer_shapes(1 if spec.memory else 2, pair)),
            *layer_shapes(1, (width, actions)),
            *layer_shapes(1, (width, 1)),
            (spec.log_stds,),
        ]
        self.parameters = Parameters(shapes, device, encoder.trained if encoder else ())
        *self.hidden, self.policy_head, self.value_head = self.parameters.layers()
        self.log_std = self.parameters.tensors[-1]
        self.head = Head(self.counts, self.log_std)
        self.cell = [self.hidden.pop(-2), self.hidden.pop()] if spec.memory else []
        for layer in self.hidden:
            init_orthogonal(layer, math.sqrt(2), rng)
        for layer in self.cell:
            init_orthogonal(layer, 1.0, rng)
        if spec.memory:  # the gate that keeps the state starts mostly open (Jozefowicz et al. 2015)
            self.cell[1].bias[..., width : 2 * width] = 1
        init_orthogonal(self.policy_head, 0.01, rng)
        init_orthogonal(self.value_head, 1.0, rng)

    def policy(self, x: Tensor) -> Tensor:
        """Return the policy's logits or action means, `[n, actions]`."""
        return forward([self.policy_head], self.features(x, POLICY), torch.tanh)

    def value(self, x: Tensor) -> Tensor:
        return forward([self.value_head], self.features(x, VALUE), torch.tanh).squeeze(1)

    def both(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self.encoder is None:
            return self.policy(x), self.value(x)
        return self.heads(self.encoder(x))

    def heads(self, features: Tensor) -> tuple[Tensor, Tensor]:
        policy, value = self.policy_head, self.value_head
        weight = torch.cat([policy.weight, value.weight], 2)[0]
        bias = torch.cat([policy.bias, value.bias], 2)[0]
        outputs = torch.addmm(bias, features, weight)  # one product computes both heads
        return outputs[:, :-1], outputs[:, -1]

    def published(self) -> list[Tensor]:
        """Return the policy's tensors, flattened, in the order in which actors load them."""
        layers = [*self.hidden, *self.cell, self.policy_head]
        tensors = [t[POLICY].view(-1) for x in layers for t in (x.weight, x.bias)]
        return [*(self.encoder.published() if self.encoder else ()), *tensors, self.log_std]

    def features(self, x: Tensor, copy: int) -> Tensor:
        return self.encoder(x) if self.encoder else forward(self.hidden, x, torch.tanh, copy).tanh()
