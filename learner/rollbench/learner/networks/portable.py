"""A trained policy as one torch module from raw observations to actions, for export."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rollbench.core.data.evaluation import FrozenPolicy
from rollbench.core.data.spaces import (
    FORBIDDEN,
    Actions,
    BoxActions,
    DiscreteActions,
    MultiDiscreteActions,
    NestedActions,
    PackedObservations,
    Part,
)
from rollbench.core.models.distributions import LOG_STD_MAX, LOG_STD_MIN
from rollbench.core.models.encoder import (
    build_encoder,
    constants,
    encoder_input,
    load_tensors,
    trained,
)
from rollbench.core.models.policy import OBS_CLIP


class PortablePolicy(nn.Module):
    """A self-contained policy that maps a batch of raw observations to actions in the env's units.

    It takes one tensor for each part of the observation, and returns one for each part of the
    action. A recurrent policy's hidden state is an extra last input and an extra last output.
    """

    def __init__(self, frozen: FrozenPolicy) -> None:
        super().__init__()
        self._spec = spec = frozen.spec
        self._parts, self._samples = spec.spaces.observations.parts, frozen.acting == "sampled"
        arrays = spec.unpack(frozen.weights.flat)
        self.shift, self.scale = map(_constant, (arrays.full_shift(), arrays.scale))
        self.std = _constant(np.exp(arrays.log_std))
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
        names = list(_action_names(self._spec.spaces.nest, "action"))
        return names + ["next_state"] * bool(self._spec.memory)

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
        outputs = self._with_noise(x @ weight + bias)
        if isinstance(space, PackedObservations) and space.mask_parts:
            allowed = torch.cat([flat[index].bool() for index in space.mask_parts], 1)
            outputs = torch.where(allowed, outputs, FORBIDDEN)
        actions = _in_env_units(spec.spaces.actions, outputs.tanh() if spec.squashes else outputs)
        nest = spec.spaces.nest
        return [*(_leaves(nest, actions) if nest else [actions]), *states]

    def _with_noise(self, outputs: Tensor) -> Tensor:
        """Return the logits or action means, with sampling noise added unless acting greedily."""
        space = self._spec.spaces.actions
        values, log_std = outputs[:, : space.size], outputs[:, space.size :]
        if not self._samples:
            return values
        if space.counts:  # the argmax of logits plus Gumbel noise is a sample from their softmax
            return values - (-torch.rand_like(values).clamp(1e-20, 1 - 1e-7).log()).log()
        std = log_std.clamp(LOG_STD_MIN, LOG_STD_MAX).exp() if self._spec.squashes else self.std
        return values + std * torch.randn_like(values)

    def _features(self, flat: Sequence[Tensor]) -> Tensor:
        pairs = list(zip(self._parts, flat, strict=True))
        columns = [_numbers(part, each).to(self.shift) for part, each in pairs if part.features]
        x = flat[0][:, :0].float()
        if columns:
            x = (torch.cat(columns, 1) - self.shift).float() * self.scale
            x = x.clamp(-OBS_CLIP, OBS_CLIP) if self._spec.clips else x
        if self.encoder is None:
            return x
        images = [values for part, values in pairs if part.kind == "image"]
        features: Tensor = self.encoder(encoder_input(self._parts, x, images))
        return features


def _in_env_units(space: Actions, outputs: Tensor) -> Tensor:
    """Convert logits, or continuous outputs in [−1, 1], to the actions that the env expects."""
    if isinstance(space, DiscreteActions):
        return outputs.argmax(1) + space.start
    if isinstance(space, BoxActions):
        bounds = (*space.centre_and_radius(), space.low, space.high)
        centre, radius, low, high = (torch.tensor(b, dtype=torch.float32) for b in bounds)
        return _shaped(space, torch.minimum(torch.maximum(outputs * radius + centre, low), high))
    choices = [each.argmax(1) for each in outputs.split(list(space.counts), 1)]
    return _shaped(space, torch.stack(choices, 1) + torch.tensor(space.starts))


def _shaped(space: BoxActions | MultiDiscreteActions, actions: Tensor) -> Tensor:
    dtype: torch.dtype = getattr(torch, space.dtype)
    if actions.is_floating_point() and not dtype.is_floating_point:
        actions = actions.float().round()
    return actions.to(dtype).reshape(-1, *space.shape)


def _leaves(nest: NestedActions, flat: Tensor) -> Iterator[Tensor]:
    """Split a flat action into one tensor for each leaf of a Dict or Tuple action space.

    This mirrors what `actors.envs.nested_actions` does for the env.
    """
    scores, leaves = flat.is_floating_point(), nest.leaves()
    widths = [leaf.size if scores else len(leaf.counts) for leaf in leaves]
    for leaf, values in zip(leaves, flat.split(widths, 1), strict=True):
        if isinstance(leaf, BoxActions):
            yield _shaped(leaf, values)
        elif scores:
            yield _in_env_units(leaf, values.float())
        elif isinstance(leaf, DiscreteActions):
            yield values[:, 0] + leaf.start
        else:
            yield _shaped(leaf, values + torch.tensor(leaf.starts))


def _action_names(node: NestedActions | Actions | None, name: str) -> Iterator[str]:
    if not isinstance(node, NestedActions):
        yield name
        return
    for key, child in zip(node.keys or range(len(node.children)), node.children, strict=True):
        yield from _action_names(child, f"{name}.{key}")


def _constant(array: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(array), requires_grad=False)


def _numbers(part: Part, values: Tensor) -> Tensor:
    if part.kind != "codes":
        return values
    entries, codes = map(torch.tensor, part.one_hot)
    return (values.long().index_select(1, entries) == codes).float()
