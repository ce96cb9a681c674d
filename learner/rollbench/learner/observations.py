"""Observations on their way from the environment's dtype to a network's input."""

import numpy as np
import torch
from torch import Tensor

from rollbench.core.spaces import Array, Observations

_VARIANCE_FLOOR = 1e-8


class ObservationEncoder:
    """Computes `(obs − shift) × scale`, after one-hot coding a Discrete observation."""

    def __init__(self, space: Observations, normalize: bool, device: torch.device) -> None:
        self._space = space
        pixels = space.dtype == "uint8" and not space.categories
        # Bytes and indices travel as they are, and widen on the device.
        self.dtype = torch.int64 if space.categories else torch.uint8 if pixels else torch.float32
        self.width = 1 if space.categories else space.features
        self.shift = torch.zeros(space.features, device=device)
        self.scale = torch.full((space.features,), 1 / 255 if pixels else 1.0, device=device)
        self._codes = torch.arange(space.start, space.start + space.categories, device=device)
        self._adapts = normalize and self.dtype == torch.float32
        self._count = torch.zeros((), dtype=torch.float64, device=device)
        self._mean = torch.zeros(space.features, dtype=torch.float64, device=device)
        self._variance = torch.zeros_like(self._mean)

    def state(self) -> list[Tensor]:
        return [self.shift, self.scale, self._count, self._mean, self._variance]

    def write(self, obs: Array, into: Tensor) -> None:
        """Copy `[..., *shape]` into a host tensor `[..., width]`."""
        np.copyto(into.numpy(), obs.reshape(into.shape), casting="unsafe")

    def encode(self, obs: Tensor, out: Tensor) -> Tensor:
        """`[..., width]` as float32 `[..., features]`."""
        if self._space.categories:
            return out.copy_(obs == self._codes)
        return torch.sub(obs, self.shift, out=out).mul_(self.scale)

    def observe(self, obs: Tensor) -> None:
        """Merge `[n, width]` into the running mean and variance, if this encoder normalises."""
        if not self._adapts:
            return
        mean = obs.mean(0)
        variance = (obs - mean).square_().mean(0)
        share = self._count.add_(len(obs)).reciprocal() * len(obs)
        gap = mean - self._mean
        self._variance.lerp_(variance + (1 - share) * gap.square(), share)
        self._mean.add_(share * gap)
        self.shift.copy_(self._mean)
        self.scale.copy_((self._variance + _VARIANCE_FLOOR).rsqrt())
