"""Builds the encoder: a torch module from observations to features, such as the built-in CNN.

The actors and the learner both use this file to build the encoder and to prepare its input, so they
compute the same function.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from rollbench.core.data.spaces import Floats, Part
from rollbench.core.errors import BadInput
from rollbench.core.models.cnn import CNN, Shape
from rollbench.core.models.policy import EncoderSpec


def input_shapes(parts: Sequence[Part]) -> Shape | dict[str, Shape]:
    """Return the shape of an encoder's input, or a dict of shapes for a nested observation.

    The shapes do not include the batch axis.
    """
    shapes = {part.name: part.input_shape for part in parts if part.kind != "info"}
    return shapes if parts[0].path else shapes[""]


def build_encoder(spec: EncoderSpec, parts: Sequence[Part], seed: int) -> nn.Module:
    """Build the encoder on the CPU from a seed, without disturbing torch's global random state."""
    shapes, source = input_shapes(parts), spec.source
    with torch.random.fork_rng(devices=[]):
        # Import before seeding, because an import may consume random numbers.
        factory = source.load() if source else None
        torch.default_generator.manual_seed(seed)
        if factory is None:
            return CNN(shapes, [part.name for part in parts if part.kind == "image"])
        module = factory(shapes)
    if not isinstance(module, nn.Module):
        raise BadInput(
            f"--network {source} must return a torch.nn.Module, but returned an object of type "
            f"{type(module).__name__}"
        )
    module.train(not spec.eval_mode)
    for layer in module.modules():
        # cuDNN cannot backpropagate through an RNN in eval mode.
        if spec.eval_mode and isinstance(layer, nn.RNNBase):
            layer.dropout, layer.training = 0.0, True
    return module


def move_encoder(module: nn.Module, device: torch.device) -> list[Tensor]:
    """Move a module to a device, where its weights then keep their addresses.

    Returns its `constants` on that device. The learner's flat parameters and CUDA graphs both hold
    the weights' addresses. On a GPU, an RNN's `flatten_parameters`, which many networks call in
    `forward`, would move the weights elsewhere, so from here on it does nothing.
    """
    # Finding the constants reads their values, so it is done on the CPU.
    chosen = set(map(id, constants(module)))
    are_constant = [id(tensor) in chosen for tensor in (*module.parameters(), *module.buffers())]
    module.to(device)
    for layer in module.modules():
        if isinstance(layer, nn.RNNBase):
            layer.flatten_parameters = _leave_in_place  # type: ignore[method-assign]
            # cuDNN copies scattered weights for each call, and advises flatten_parameters.
            warnings.filterwarnings("ignore", "RNN module weights are not part of single")
    moved = zip((*module.parameters(), *module.buffers()), are_constant, strict=True)
    return [tensor.detach() for tensor, is_constant in moved if is_constant]


def _leave_in_place() -> None:
    pass


def batch_norms(module: nn.Module) -> list[nn.Module]:
    """Return the layers that track running statistics, such as BatchNorm, except frozen ones."""
    return [
        layer
        for layer in module.modules()
        if getattr(layer, "track_running_stats", False)
        and all(each.requires_grad for each in layer.parameters())
    ]


@contextmanager
def gathering_statistics(layers: Sequence[nn.Module]) -> Iterator[None]:
    """Make forward passes inside this context update the layers' running statistics."""
    for layer in layers:
        layer.train()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer in layers:
            layer.eval()


def as_floats(pixels: Tensor, scale: float) -> Tensor:
    """Scale images into contiguous float32, so that a user's network may call `view` on them."""
    return pixels.to(torch.float32, memory_format=torch.contiguous_format, copy=True).mul_(scale)


def encoder_input(
    parts: Sequence[Part],
    vector: Tensor,
    images: Sequence[Tensor],
    convert: Callable[[Tensor, float], Tensor] = as_floats,
) -> Tensor | dict[str, Tensor]:
    """Assemble an encoder's input: one tensor, or a dict of tensors for a nested observation.

    `vector` is the normalised `[n, features]`, and each of `images` is `[n, size]` in the env's
    dtype. `convert` gets each as `[n, channels, height, width]`, whatever layout the env uses.
    """
    named, remaining = {}, iter(images)
    for part, columns in zip(parts, vector.split([p.features for p in parts], 1), strict=True):
        if part.kind == "image":
            axes = (1 + part.height_axis, 2 + part.height_axis)
            pixels = next(remaining).unflatten(1, part.shape).movedim(axes, (-2, -1))
            named[part.name] = convert(pixels.reshape(-1, *part.input_shape), part.scale)
        elif part.features:
            named[part.name] = columns.contiguous().unflatten(1, part.input_shape)
    return named if parts[0].path else named[""]


def trained(module: nn.Module) -> list[Tensor]:
    """Return the module's trainable parameters."""
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def constants(module: nn.Module) -> list[Tensor]:
    """Return the frozen parameters and buffers that the learner sends to actors with the weights.

    They must be sent because they may be randomly initialised. A tensor that contains infinities,
    such as an attention mask, is left out, and each process keeps the one that it built.
    """
    frozen = [parameter for parameter in module.parameters() if not parameter.requires_grad]
    return [tensor for tensor in (*frozen, *module.buffers()) if tensor.isfinite().all()]


@torch.no_grad()
def load_tensors(tensors: Sequence[Tensor], flat: Floats) -> None:
    """Copy consecutive pieces of a flat array of weights into the given tensors."""
    pieces = torch.from_numpy(flat).split([tensor.numel() for tensor in tensors])
    for tensor, piece in zip(tensors, pieces, strict=True):
        tensor.copy_(piece.view(tensor.shape))
