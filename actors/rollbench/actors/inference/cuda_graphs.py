"""Calls a network on a GPU through pinned memory, with one CUDA graph for each batch size."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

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
    graph: torch.cuda.CUDAGraph | None = None
    output: Tensor | None = None  # where the graph writes


class GraphedCall:
    """Copies a batch to the GPU, runs `forward` on it, and returns the result on the CPU.

    A network that cannot be captured, such as one that branches on its values, runs eagerly.
    """

    def __init__(
        self, forward: Callable[[Sequence[Tensor]], Tensor], device: torch.device, graphs: bool
    ) -> None:
        self._forward, self._device, self._graphs = forward, device, graphs
        self._slots: dict[int, _Slot] = {}
        # Only one graph runs at a time, and its result is copied out at once, so they share memory.
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        rows = len(inputs[0])
        if (slot := self._slots.get(size := padded_size(rows))) is None:
            slot = self._slots[size] = self._prepare(inputs, size)
        for source, pinned, target in zip(inputs, slot.pinned, slot.inputs, strict=True):
            target[:rows].copy_(pinned[:rows].copy_(source), non_blocking=True)
        if slot.graph is None or slot.output is None:
            return self._forward([each[:rows] for each in slot.inputs]).cpu()
        slot.graph.replay()
        return slot.output[:rows].cpu()

    def _prepare(self, inputs: Sequence[Tensor], size: int) -> _Slot:
        blank = [each.new_zeros(size, *each.shape[1:]) for each in inputs]
        slot = _Slot([t.pin_memory() for t in blank], [t.to(self._device) for t in blank])
        if not self._graphs:
            return slot
        stream, current = torch.cuda.Stream(self._device), torch.cuda.current_stream(self._device)
        stream.wait_stream(current)
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_CALLS):
                self._forward(slot.inputs)
        current.wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.stream(current), torch.cuda.graph(graph, self._pool, stream):
                slot.output = self._forward(slot.inputs)
        except RuntimeError as error:
            log.warning("Inference runs without CUDA graphs, since capturing one failed: %s", error)
            self._graphs = False
        else:
            slot.graph = graph
        return slot
