"""Named arrays packed into one contiguous buffer, so that a batch reaches a GPU in one copy."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

Layout = Mapping[str, tuple[tuple[int, ...], torch.dtype]]

_ALIGNMENT = 64


class Block:
    """One byte tensor, with a typed view for each named array in `layout`."""

    def __init__(self, layout: Layout, device: torch.device, pinned: bool = False) -> None:
        self.layout = layout
        spans, end = {}, 0
        for name, (shape, dtype) in layout.items():
            start = -(-end // _ALIGNMENT) * _ALIGNMENT
            end = start + math.prod(shape) * dtype.itemsize
            spans[name] = slice(start, end)
        self.bytes = torch.zeros(end, dtype=torch.uint8, device=device, pin_memory=pinned)
        self._arrays = {
            name: self.bytes[spans[name]].view(dtype).view(shape)
            for name, (shape, dtype) in layout.items()
        }

    def __getitem__(self, name: str) -> Tensor:
        return self._arrays[name]
