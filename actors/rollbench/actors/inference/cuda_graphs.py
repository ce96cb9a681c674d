"""Calls a network on a GPU through pinned memory, with one CUDA graph for each batch size."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rollbench.core.metrics.device import Compute
from rollbench.core.models.cuda import CaptureFailed, GraphRecorder, matmul_precision

log = logging.getLogger("rollbench")

_WARM_UP_CALLS = 3
_SMALLEST = 8


def padded_size(rows: int) -> int:
    """Round a batch up to one of a few sizes: 8, 12, 16, 24, 32, 48 and so on."""
    power = max(_SMALLEST, 1 << (rows - 1).bit_length())
    return 3 * power // 4 if power > _SMALLEST and rows <= 3 * power // 4 else power


@dataclass
class _Slot:
    """The buffers for batches of one padded size."""

    pinned: list[Tensor]
    inputs: list[Tensor]  # on the GPU


class GraphedCall:
    """Copies a batch to the GPU, runs `forward` on it, and returns the result on the CPU.

    A network that cannot be captured, such as one that branches on its values, runs eagerly. It
    gets padded batches too, because cuDNN plans its convolutions anew for every size.
    """

    def __init__(
        self, forward: Callable[[Sequence[Tensor]], Tensor], device: torch.device, compute: Compute
    ) -> None:
        self._forward, self._device, self._tf32 = forward, device, compute.tf32
        self._recorder = GraphRecorder(device) if compute.cuda_graph else None
        self._slots: dict[int, _Slot] = {}
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}  # each with its output

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        rows = len(inputs[0])
        if (slot := self._slots.get(size := padded_size(rows))) is None:
            slot = self._slots[size] = self._prepare(inputs, size)
        for source, pinned, target in zip(inputs, slot.pinned, slot.inputs, strict=True):
            target[:rows].copy_(pinned[:rows].copy_(source), non_blocking=True)
        if size in self.graphs:
            graph, output = self.graphs[size]
            graph.replay()
        else:
            output = self._run(slot)
        # This copy waits for the GPU. After it, the pinned buffers may be written again, and
        # another graph may overwrite the output.
        return output[:rows].cpu()

    def _run(self, slot: _Slot) -> Tensor:
        with matmul_precision(self._tf32):  # as in the learner, so that both have the same policy
            return self._forward(slot.inputs)

    def _prepare(self, inputs: Sequence[Tensor], size: int) -> _Slot:
        blank = [each.new_zeros(size, *each.shape[1:]) for each in inputs]
        slot = _Slot([t.pin_memory() for t in blank], [t.to(self._device) for t in blank])
        if self._recorder is None:
            return slot
        torch.cuda.synchronize(self._device)
        with torch.cuda.stream(self._recorder.stream):
            for _ in range(_WARM_UP_CALLS):
                self._run(slot)
        try:
            self.graphs[size] = self._recorder.capture(lambda: self._run(slot))
        except CaptureFailed as error:
            log.warning("Inference runs without CUDA graphs, since capturing one failed: %s", error)
            self._recorder, self.graphs = None, {}
        return slot
