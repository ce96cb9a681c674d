"""The policy's network as a torch module, for a user's algorithm to train."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from rollbench.core.encoder import build_encoder, constants, trained
from rollbench.core.policy import PolicySpec
from rollbench.learner.networks.head import Head


class PolicyNetwork(nn.Module):
    """Its parameters go to the actors after each update."""

    def __init__(self, spec: PolicySpec) -> None:
        super().__init__()
        self._spec = spec
        self.layers = _layers(spec, spec.outputs)
        self.log_std = nn.Parameter(torch.zeros(spec.log_stds))
        with torch.no_grad():  # so that it starts with no preference among actions
            for tensor in self.layers[-1].parameters():
                tensor *= 0.01

    @property
    def action_size(self) -> int:
        """The options of a discrete action, or the numbers in a continuous one."""
        return self._spec.spaces.actions.size

    def forward(self, obs: Any) -> Tensor:
        outputs: Tensor = self.layers(obs)
        return outputs

    def log_probs_and_entropy(
        self, obs: Any, actions: Tensor, masks: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`[n]` each, for a policy that acts like PPO's."""
        head = Head(self._spec.spaces.actions.counts, self.log_std)
        return head.log_probs_and_entropy(self(obs), actions, masks)

    def new_network(self, outputs: int) -> nn.Module:
        """An untrained network like this one, from observations to `[n, outputs]`."""
        return _layers(self._spec, outputs).to(self.log_std.device)


def published(policy: PolicyNetwork) -> list[Tensor]:
    """Its tensors, flat and in the order of `PolicySpec`."""
    encoder, *rest = policy.layers
    linear = [
        t for layer in rest if isinstance(layer, nn.Linear) for t in (layer.weight.T, layer.bias)
    ]
    tensors = [*trained(encoder), *constants(encoder), *linear, policy.log_std]
    return [tensor.detach().reshape(-1).float() for tensor in tensors]


def _layers(spec: PolicySpec, outputs: int) -> nn.Sequential:
    layers = nn.Sequential(nn.Identity())
    if spec.encoder:
        seed = int(torch.randint(2**62, ()))
        layers[0] = build_encoder(spec.encoder.source, spec.spaces.observations.parts, seed)
    for inputs, width in pairwise((*spec.widths[:-1], outputs)):
        layers.extend(
            [nn.Linear(inputs, width), nn.Tanh() if spec.activation == "tanh" else nn.ReLU()]
        )
    del layers[-1]
    return layers
