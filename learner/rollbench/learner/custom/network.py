"""The policy's network as a torch module, for a user's algorithm to train."""

from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from rollbench.core.models.encoder import build_encoder, constants, trained
from rollbench.core.models.policy import PolicySpec
from rollbench.learner.networks.head import Head


class Network(nn.Module):
    """The built-in MLP, or an encoder followed by one linear layer, as a torch module.

    A network with extra inputs, such as a critic's action, has the MLP's hidden layers even after
    an encoder.
    """

    def __init__(self, spec: PolicySpec, outputs: int, extra_inputs: int = 0) -> None:
        super().__init__()
        self.encoder: nn.Module = nn.Identity()
        if spec.encoder:
            parts, seed = spec.spaces.observations.parts, int(torch.randint(2**62, ()))
            self.encoder = build_encoder(spec.encoder, parts, seed)
        hidden = spec.hidden if extra_inputs else spec.widths[1:-1]
        widths = pairwise((spec.widths[0] + extra_inputs, *hidden, outputs))
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in widths)
        self._activation = getattr(torch, spec.activation)

    def train(self, mode: bool = True) -> Self:
        """Ignore train() and eval(), so that the network stays in the mode that actors use."""
        return self

    def forward(self, obs: Any, extra: Tensor | None = None) -> Tensor:
        x: Tensor = self.encoder(obs)
        x = x if extra is None else torch.cat([x, extra], 1)
        for depth, layer in enumerate(self.layers):
            x = layer(self._activation(x) if depth else x)
        return x


class PolicyNetwork(Network):
    """The policy network that a user's algorithm trains. Actors receive it after each update."""

    def __init__(self, spec: PolicySpec) -> None:
        super().__init__(spec, spec.outputs)
        self._spec = spec
        self.log_std = nn.Parameter(torch.zeros(spec.log_stds))
        with torch.no_grad():  # small outputs, so that no action is preferred at first
            for tensor in self.layers[-1].parameters():
                tensor.mul_(0.01)

    @property
    def device(self) -> torch.device:
        return self.log_std.device

    @property
    def action_size(self) -> int:
        """The number of discrete actions, or the dimension of a continuous action."""
        return self._spec.spaces.actions.size

    def log_probs_and_entropy(
        self, obs: Any, actions: Tensor, masks: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the log-probability of each action and the policy's entropy, both `[n]`.

        This applies to an algorithm with `acts_like = "ppo"`.
        """
        head = Head(self._spec.spaces.actions.counts, self.log_std)
        return head.log_probs_and_entropy(self(obs), actions, masks)

    def new_network(self, outputs: int, extra_inputs: int = 0) -> nn.Module:
        """Build an untrained network with the policy's architecture, to use as a critic, say.

        Call it as `network(obs)`, or as `network(obs, extra)` if it has `extra_inputs`.
        """
        return Network(self._spec, outputs, extra_inputs).to(self.device)


def published_views(policy: PolicyNetwork) -> list[Tensor]:
    """Return views of the policy's tensors, in the order of the flat weights that actors load.

    Call this before the user's algorithm can freeze a parameter, which would change the order.
    """
    layers = [tensor.t() for tensor in policy.layers.parameters()]
    tensors = [*trained(policy.encoder), *constants(policy.encoder), *layers, policy.log_std]
    return [tensor.detach() for tensor in tensors]
