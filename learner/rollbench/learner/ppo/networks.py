"""PPO's policy and value networks."""

import math

import numpy as np
import torch
from torch import Tensor

from rollbench.core.policy import PolicySpec
from rollbench.learner.networks.encoder import Encoder
from rollbench.learner.networks.head import Head
from rollbench.learner.networks.layers import Parameters, forward, init_orthogonal, layer_shapes

POLICY, VALUE = 0, 1


class PPONetworks:
    """Two separate MLPs, whose hidden layers are stored as twins, or two heads on one encoder."""

    def __init__(
        self,
        spec: PolicySpec,
        device: torch.device,
        rng: np.random.Generator,
        encoder: Encoder | None = None,
    ) -> None:
        self.encoder = encoder
        self.counts = spec.spaces.actions.counts
        *widths, actions = spec.widths
        shapes = [
            *layer_shapes(2, widths),
            *layer_shapes(1, (widths[-1], actions)),
            *layer_shapes(1, (widths[-1], 1)),
            (spec.log_stds,),
        ]
        self.parameters = Parameters(shapes, device, encoder.trained if encoder else ())
        *self.hidden, self.policy_head, self.value_head = self.parameters.layers()
        self.log_std = self.parameters.tensors[-1]
        self.head = Head(self.counts, self.log_std)
        for layer in self.hidden:
            init_orthogonal(layer, math.sqrt(2), rng)
        init_orthogonal(self.policy_head, 0.01, rng)
        init_orthogonal(self.value_head, 1.0, rng)

    def policy(self, x: Tensor) -> Tensor:
        """Logits or means, `[n, actions]`."""
        return forward([self.policy_head], self._features(x, POLICY), torch.tanh)

    def value(self, x: Tensor) -> Tensor:
        return forward([self.value_head], self._features(x, VALUE), torch.tanh).squeeze(1)

    def both(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self.encoder is None:
            return self.policy(x), self.value(x)
        policy, value = self.policy_head, self.value_head
        weight = torch.cat([policy.weight, value.weight], 2)[0]
        bias = torch.cat([policy.bias, value.bias], 2)[0]
        outputs = torch.addmm(bias, self.encoder(x), weight)  # one pass over the features
        return outputs[:, :-1], outputs[:, -1]

    def published(self) -> list[Tensor]:
        """The policy's tensors, flat and in the order of `PolicySpec`."""
        layers = [*self.hidden, self.policy_head]
        tensors = [t[POLICY].view(-1) for x in layers for t in (x.weight, x.bias)]
        return [*(self.encoder.published() if self.encoder else ()), *tensors, self.log_std]

    def _features(self, x: Tensor, copy: int) -> Tensor:
        return self.encoder(x) if self.encoder else forward(self.hidden, x, torch.tanh, copy).tanh()
