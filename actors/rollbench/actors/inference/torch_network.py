"""Runs a policy's whole network in torch, on a GPU or on several CPU threads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from rollbench.actors.inference.cuda_graphs import GraphedCall, padded_size
from rollbench.core.data.spaces import Array, Floats
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.device import Compute
from rollbench.core.models.encoder import (
    build_encoder,
    encoder_input,
    load_tensors,
    move_encoder,
    trained,
)
from rollbench.core.models.policy import OBS_CLIP, PolicySpec


class TorchNetwork:
    """A `BatchNetwork` that computes the same function as an actor's own NumPy network."""

    def __init__(self, spec: PolicySpec, device: torch.device, compute: Compute) -> None:
        self.version = -1
        self._spec, self._device, self._compute = spec, device, compute
        self._space = spec.spaces.observations
        arrays = spec.unpack(np.zeros(spec.size, np.float32))
        self._shift, self.log_std = arrays.full_shift(), arrays.log_std
        # These tensors are only ever written in place, so a CUDA graph sees each new version.
        self._scale = self._tensor(arrays.scale)
        self._layers = [(self._tensor(w), self._tensor(b)) for w, b in arrays.layers]
        self._encoder = None
        if spec.encoder:
            self._encoder = build_encoder(spec.encoder, self._space.parts, 0)
            constants = move_encoder(self._encoder, device)
            self._encoder_tensors = trained(self._encoder) + constants
        self._call: Callable[[Sequence[Tensor]], Tensor] = self.forward
        if device.type == "cuda":
            self._call = GraphedCall(self.forward, device, compute)

    def capture(self, batches: Iterable[int]) -> None:
        """Capture the CUDA graphs for batches of these sizes now, outside any measured window."""
        if not (isinstance(self._call, GraphedCall) and self._compute.cuda_graph):
            return
        space, memory = self._space, self._spec.memory
        # The largest goes first, so that the others fit in its memory.
        for rows in sorted(set(map(padded_size, batches)), reverse=True):
            states = np.zeros((rows, memory.state_size), np.float32) if memory else None
            self(np.zeros((rows, *space.shape), space.dtype), states)

    def load(self, weights: Weights) -> None:
        arrays = self._spec.unpack(np.require(weights.flat, requirements="W"))
        self._shift, self.log_std = arrays.full_shift().copy(), arrays.log_std.copy()
        targets = [self._scale, *(each for pair in self._layers for each in pair)]
        sources = [arrays.scale, *(each for pair in arrays.layers for each in pair)]
        for target, source in zip(targets, sources, strict=True):
            target.copy_(torch.from_numpy(source))
        if self._encoder is not None:
            load_tensors(self._encoder_tensors, arrays.encoder)
        self.version = weights.version

    def __call__(self, observations: Array, states: Floats | None) -> tuple[Floats, Floats | None]:
        with _threads(self._compute.threads):
            results = self._call(self.inputs(observations, states)).numpy()
        width = self._spec.outputs
        return results[:, :width], None if states is None else results[:, width:]

    def inputs(self, observations: Array, states: Floats | None) -> list[Tensor]:
        """Return the centred vector, any images and any recurrent states, as tensors on the CPU.

        Centring happens here because it may need float64, which is slow on a GPU.
        """
        vector = np.empty((len(observations), self._space.features), np.float32)
        np.subtract(self._space.encode(observations), self._shift, out=vector)
        parts = zip(self._space.parts, self._space.split(observations), strict=True)
        images = [array for part, array in parts if part.kind == "image"]
        arrays = [vector, *images] if states is None else [vector, *images, states]
        return [torch.from_numpy(array) for array in arrays]

    @torch.no_grad()
    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return each row's outputs and next hidden state, side by side."""
        spec, layers = self._spec, self._layers
        x = inputs[0] * self._scale
        x = x.clamp_(-OBS_CLIP, OBS_CLIP) if spec.clips else x
        in_bf16 = self._compute.precision == "bf16"
        kind = "cuda" if self._device.type == "cuda" else "cpu"
        with torch.autocast(kind, torch.bfloat16, in_bf16, cache_enabled=False):
            if self._encoder is not None:
                images = inputs[1:-1] if spec.memory else inputs[1:]
                x = self._encoder(encoder_input(self._space.parts, x, images))
            for weight, bias in layers[: len(spec.widths) - 2]:
                x = getattr(torch, spec.activation)(torch.addmm(bias, x, weight))
        x, next_states = x.float(), []
        if memory := spec.memory:
            weight, bias = layers[-3]
            state = memory.step(torch, torch.addmm(bias, x, weight), inputs[-1], *layers[-2])
            x, next_states = state[:, : memory.width], [state]
        weight, bias = layers[-1]
        outputs = torch.addmm(bias, x, weight)
        return torch.cat([outputs, *next_states], 1) if memory else outputs

    def _tensor(self, array: Floats) -> Tensor:
        return torch.tensor(array, device=self._device)


class DirectNetworks:
    """A `NetworkSource` for a lone actor, which uses the device or the spare cores itself."""

    waits, prefetches = 0, False

    def __init__(self, device: torch.device, compute: Compute, requests: int = 1) -> None:
        """`requests` is the most calls of `rows` rows that a server may join into one batch."""
        self._device, self._compute, self._requests = device, compute, requests

    def __call__(self, spec: PolicySpec, rows: int) -> TorchNetwork:
        network = TorchNetwork(spec, self._device, self._compute)
        network.capture(range(rows, self._requests * rows + 1, rows))
        return network


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Compute on so many threads, and then restore the count of a learner in this process."""
    if (before := torch.get_num_threads()) == count:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
