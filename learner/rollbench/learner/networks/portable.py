"""A policy acting deterministically, as one torch module from raw observations to actions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rollbench.core.encoder import build_encoder, constants, encoder_input, load_tensors, trained
from rollbench.core.policy import OBS_CLIP, PolicySpec
from rollbench.core.spaces import (
    FORBIDDEN,
    BoxActions,
    DiscreteActions,
    PackedObservations,
    Part,
)
from rollbench.core.weights import Weights


class PortablePolicy(nn.Module):
    """It takes each part of a batch of observations, and then any state, and gives the next."""

    def __init__(self, spec: PolicySpec, weights: Weights) -> None:
        super().__init__()
        self._spec, self._parts = spec, spec.spaces.observations.parts
        arrays = spec.unpack(weights.flat)
        self.shift, self.scale = map(_constant, (arrays.shift, arrays.scale))
        self.weights = nn.ParameterList(_constant(weight) for weight, _ in arrays.layers)
        self.biases = nn.ParameterList(_constant(bias) for _, bias in arrays.layers)
        self.encoder = None
        if spec.encoder:
            self.encoder = build_encoder(spec.encoder, self._parts, 0)
            load_tensors(trained(self.encoder) + constants(self.encoder), arrays.encoder)

    def input_names(self) -> list[str]:
        names = [f"obs.{part.name}" if part.path else "obs" for part in self._parts]
        names = [
            "action_mask" if p.kind == "info" else n
            for p, n in zip(self._parts, names, strict=True)
        ]
        return names + ["state"] * bool(self._spec.memory)

    def output_names(self) -> list[str]:
        return ["action"] + ["next_state"] * bool(self._spec.memory)

    def example(self, rows: int) -> list[Tensor]:
        inputs = [torch.from_numpy(np.ones((rows, *p.shape), p.dtype)) for p in self._parts]
        memory = self._spec.memory
        return [*inputs, torch.zeros(rows, memory.state_size)] if memory else inputs

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        spec, space = self._spec, self._spec.spaces.observations
        flat = [each.reshape(each.shape[0], -1) for each in inputs[: len(self._parts)]]
        x, states = self._features(flat), []
        layers = list(zip(self.weights, self.biases, strict=True))
        for weight, bias in layers[: len(spec.widths) - 2]:
            x = getattr(torch, spec.activation)(x @ weight + bias)
        if memory := spec.memory:
            weight, bias = layers[-3]
            states.append(memory.step(torch, x @ weight + bias, inputs[-1], *layers[-2]))
            x = states[0][:, : memory.width]
        weight, bias = layers[-1]
        outputs = (x @ weight + bias)[:, : spec.spaces.actions.size]
        if isinstance(space, PackedObservations) and space.mask_parts:
            allowed = torch.cat([flat[index].bool() for index in space.mask_parts], 1)
            outputs = torch.where(allowed, outputs, FORBIDDEN)
        return [self._actions(outputs), *states]

    def _features(self, flat: Sequence[Tensor]) -> Tensor:
        pairs = list(zip(self._parts, flat, strict=True))
        columns = [_numbers(part, values) for part, values in pairs if part.features]
        x = flat[0][:, :0].float()
        if columns:
            x = (torch.cat(columns, 1) - self.shift) * self.scale
            x = x.clamp(-OBS_CLIP, OBS_CLIP) if self._spec.clips else x
        if self.encoder is None:
            return x
        images = [values for part, values in pairs if part.kind == "image"]
        features: Tensor = self.encoder(encoder_input(self._parts, x, images))
        return features

    def _actions(self, outputs: Tensor) -> Tensor:
        space = self._spec.spaces.actions
        if isinstance(space, DiscreteActions):
            return outputs.argmax(1) + space.start
        dtype: torch.dtype = getattr(torch, space.dtype)
        if isinstance(space, BoxActions):
            bounds = (*space.centre_and_radius(), space.low, space.high)
            centre, radius, low, high = (torch.tensor(b, dtype=torch.float32) for b in bounds)
            actions = (outputs.tanh() if self._spec.squashes else outputs) * radius + centre
            actions = torch.minimum(torch.maximum(actions, low), high)
            actions = actions if dtype.is_floating_point else actions.round()
        else:
            choices = [each.argmax(1) for each in outputs.split(list(space.counts), 1)]
            actions = torch.stack(choices, 1) + torch.tensor(space.starts)
        return actions.to(dtype).reshape(-1, *space.shape)


def _constant(array: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(array), requires_grad=False)


def _numbers(part: Part, values: Tensor) -> Tensor:
    if part.kind != "codes":
        return values.float()
    entries, codes = map(torch.tensor, part.one_hot)
    return (values.long().index_select(1, entries) == codes).float()
