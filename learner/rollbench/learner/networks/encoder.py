"""Runs an encoder on the learner's device, on observations in their stored form."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rollbench.core.models.encoder import (
    as_floats,
    batch_norms,
    build_encoder,
    encoder_input,
    gathering_statistics,
    move_encoder,
    trained,
)
from rollbench.core.models.policy import OBS_CLIP, PolicySpec
from rollbench.learner.compute import loops
from rollbench.learner.compute.kernels import Kernels
from rollbench.learner.networks.preprocessing import Preprocessor

_FEW_CHANNELS = 16


def network_input(
    spec: PolicySpec,
    preprocessor: Preprocessor,
    obs: Tensor,
    convert: Callable[[Tensor, float], Tensor] = as_floats,
) -> Any:
    """Preprocess stored `[n, width]` observations into the input of the MLP or the encoder."""
    vector = preprocessor.scale.new_empty(len(obs), len(preprocessor.scale))
    preprocessor.encode(obs, out=vector)
    if spec.clips:
        vector.clamp_(-OBS_CLIP, OBS_CLIP)
    if spec.encoder is None:
        return vector
    parts = spec.spaces.observations.parts
    return encoder_input(parts, vector, preprocessor.images(obs), convert)


class LearnerEncoder:
    """The learner's copy of an encoder, together with the preprocessing of its input.

    It converts one minibatch at a time to floats, because a whole batch of float images is huge.
    """

    def __init__(
        self, spec: PolicySpec, preprocessor: Preprocessor, seed: int, kernels: Kernels | None
    ) -> None:
        assert spec.encoder is not None
        self._spec, self._preprocessor = spec, preprocessor
        parts = spec.spaces.observations.parts
        self._module = module = build_encoder(spec.encoder, parts, seed)
        self.constants = move_encoder(module, preprocessor.shift.device)
        self.trained = trained(module)
        self._batch_norms = batch_norms(module)
        self._bf16 = kernels is not None and kernels.precision == "bf16"
        on_cpu = kernels is not None and preprocessor.shift.is_cpu
        self._convert = _channels_last if on_cpu and spec.encoder.source is None else as_floats
        if on_cpu and spec.encoder.source:
            _convolve_channels_last(module)

    def __call__(self, obs: Tensor) -> Tensor:
        """Encode stored `[n, width]` observations as `[n, features]`."""
        x = network_input(self._spec, self._preprocessor, obs, self._convert)
        # A CUDA graph cannot keep autocast's cache.
        bf16 = partial(torch.autocast, obs.device.type, torch.bfloat16, cache_enabled=False)
        with bf16() if self._bf16 else nullcontext():
            features: Tensor = self._module(x)
        return features.float()

    def observe(self, obs: Tensor) -> None:
        """Update the running statistics of any BatchNorm layers from these observations.

        Call this last in an update, so that actors get the statistics that the next update uses.
        """
        if self._batch_norms:
            with gathering_statistics(self._batch_norms):
                self(obs)

    def published(self) -> list[Tensor]:
        return [tensor.reshape(-1).float() for tensor in self.trained + self.constants]


def _channels_last(pixels: Tensor, scale: float) -> Tensor:
    """Do what `as_floats` does in one pass, into the memory format that a CPU convolves fastest."""
    if pixels.dtype != torch.uint8:
        return pixels.to(torch.float32, memory_format=torch.channels_last, copy=True).mul_(scale)
    floats = torch.empty(pixels.movedim(1, -1).shape)
    loops.channels_last(pixels.numpy(), scale, floats.numpy())
    return floats.movedim(-1, 1)


def _convolve_channels_last(module: nn.Module) -> None:
    """Make convolutions with few input channels use the channels-last memory format.

    On a CPU, their backward pass is several times as fast in that format. Each output is made
    contiguous again, because a user's network may call `view` on it.
    """

    def before(layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        layout = torch.channels_last
        return tuple(x.contiguous(memory_format=layout) if x.ndim == 4 else x for x in inputs)

    for layer in module.modules():
        if type(layer) is nn.Conv2d and layer.in_channels < _FEW_CHANNELS:
            layer.register_forward_pre_hook(before)
            layer.register_forward_hook(lambda layer, inputs, output: output.contiguous())
