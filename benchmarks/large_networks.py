"""Networks for `--network`, from one that is just too large for NumPy to a residual tower."""

import fcntl
import math
import os
import tempfile
import time
from pathlib import Path

import torch
from torch import Tensor, nn

CALL_SECONDS, ROW_SECONDS = 8e-3, 5e-6


def _mlp(shape: tuple[int, ...], width: int, depth: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs in (math.prod(shape), *[width] * (depth - 1)):
        layers += nn.Linear(inputs, width), nn.ReLU()
    return nn.Sequential(*layers)


def medium(shape: tuple[int, ...]) -> nn.Module:
    """Build an MLP of half a million parameters."""
    return _mlp(shape, 512, 3)


def wide(shape: tuple[int, ...]) -> nn.Module:
    """Build an MLP of 3.2 million parameters, whose time for a few rows goes on reading them."""
    return _mlp(shape, 1024, 4)


class SharedDevice(nn.Module):
    """Imitates a large network on one accelerator, for a machine that has none.

    A call without gradients sleeps for `CALL_SECONDS`, plus `ROW_SECONDS` for each row. Only one
    process can be in such a call at a time.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.features = _mlp(shape, 32, 1)
        self._lock = Path(tempfile.gettempdir(), f"rollbench-shared-device-{os.getuid()}")

    def forward(self, observations: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            with self._lock.open("a") as device:
                fcntl.flock(device, fcntl.LOCK_EX)
                time.sleep(CALL_SECONDS + ROW_SECONDS * len(observations))
        return self.features(observations)
