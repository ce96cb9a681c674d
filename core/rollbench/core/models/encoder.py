"""An encoder is a torch module from observations to features: the built-in CNN, or a user's own.

Actors and the learner both build it and feed it through this file, and so cannot disagree.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from rollbench.core.data.spaces import Floats, Part
from rollbench.core.errors import BadInput
from rollbench.core.models.cnn import CNN, Shape
from rollbench.core.models.policy import EncoderSpec


def input_shapes(parts: Sequence[Part]) -> Shape | dict[str, Shape]:
    """One shape, or for a nested observation one by name. None has the batch's axis."""
    shapes = {part.name: part.input_shape for part in parts if part.kind != "info"}
    return shapes if parts[0].path else shapes[""]


def build_encoder(spec: EncoderSpec, parts: Sequence[Part], seed: int) -> nn.Module:
    """On the CPU. The caller's own random stream is left where it was."""
    shapes, source = input_shapes(parts), spec.source
    with torch.random.fork_rng(devices=[]):
        factory = source.load() if source else None  # before the seed: importing may draw
        torch.default_generator.manual_seed(seed)
        if factory is None:
            return CNN(shapes, [part.name for part in parts if part.kind == "image"])
        module = factory(shapes)
    if not isinstance(module, nn.Module):
        raise BadInput(f"--network {source} gave a {type(module).__name__}, not a torch.nn.Module")
    module.train(not spec.eval_mode)
    for layer in module.modules():
        if spec.eval_mode and isinstance(layer, nn.RNNBase):  # cuDNN has no gradient in eval mode
            layer.dropout, layer.training = 0.0, True
    return module


def batch_norms(module: nn.Module) -> list[nn.Module]:
    """The layers with running statistics, apart from those whose parameters are frozen."""
    return [
        layer
        for layer in module.modules()
        if getattr(layer, "track_running_stats", False)
        and all(each.requires_grad for each in layer.parameters())
    ]


@contextmanager
def gathering_statistics(layers: Sequence[nn.Module]) -> Iterator[None]:
    """A forward pass within it moves the layers' running statistics."""
    for layer in layers:
        layer.train()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer in layers:
            layer.eval()


def encoder_input(
    parts: Sequence[Part], vector: Tensor, images: Sequence[Tensor], channels_last: bool = False
) -> Tensor | dict[str, Tensor]:
    """From the normalised `[n, features]`, and each image's `[n, size]` in its own dtype.

    Images are contiguous whichever way the env lays them out, so that a user's network may `view`
    them. `channels_last` gives them the memory format that a CPU convolves fastest instead.
    """
    named, remaining = {}, iter(images)
    for part, columns in zip(parts, vector.split([p.features for p in parts], 1), strict=True):
        if part.kind == "image":
            axes = (1 + part.height_axis, 2 + part.height_axis)
            pixels = next(remaining).unflatten(1, part.shape).movedim(axes, (-2, -1))
            pixels = pixels.reshape(-1, *part.input_shape)
            layout = torch.channels_last if channels_last else torch.contiguous_format
            if channels_last and not pixels.is_contiguous(memory_format=layout):
                # This takes a third of the time of reordering them in the conversion.
                pixels = torch.stack(pixels.unbind(1), -1).movedim(-1, 1)
            floats = pixels.to(torch.float32, memory_format=layout, copy=True)
            named[part.name] = floats.mul_(part.scale)
        elif part.features:
            named[part.name] = columns.contiguous().unflatten(1, part.input_shape)
    return named if parts[0].path else named[""]


def trained(module: nn.Module) -> list[Tensor]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def constants(module: nn.Module) -> list[Tensor]:
    """Frozen parameters and buffers. They travel with the weights, since they may be random.

    One with infinities, such as an attention mask, stays as each process built it.
    """
    frozen = [parameter for parameter in module.parameters() if not parameter.requires_grad]
    return [tensor for tensor in (*frozen, *module.buffers()) if tensor.isfinite().all()]


@torch.no_grad()
def load_tensors(tensors: Sequence[Tensor], flat: Floats) -> None:
    """Into an encoder's `trained` tensors and then its `constants`."""
    pieces = torch.from_numpy(flat).split([tensor.numel() for tensor in tensors])
    for tensor, piece in zip(tensors, pieces, strict=True):
        tensor.copy_(piece.view(tensor.shape))
