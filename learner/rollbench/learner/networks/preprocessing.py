"""Converts observations from the env's dtype to a network's normalised float32 input."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rollbench.core.data import frames
from rollbench.core.data.spaces import Array, Observations, PackedObservations, is_wide

# A feature's standard deviation is floored at this value, and at its mean's rounding error.
_LEAST_DEVIATION = 1e-15
_ROUNDING, _WIDE_ROUNDING = 5e-7, 1e-13  # relative to the mean, for float32 and float64


class Preprocessor:
    """Normalises observations as `(obs − shift) × scale`, or one-hot encodes Discrete ones.

    Observations that need float64 precision are shifted first, and only then cast to float32.
    """

    def __init__(
        self, space: Observations | PackedObservations, normalize: bool, device: torch.device
    ) -> None:
        parts, categories, start = space.parts, 0, 0
        if isinstance(space, Observations):
            categories, start = space.categories, space.start
        # Bytes and indices are sent to the device unchanged, and converted to floats there.
        as_bytes = space.dtype == "uint8"
        self._float = torch.float64 if is_wide(space) else torch.float32
        self.dtype = torch.int64 if categories else torch.uint8 if as_bytes else self._float
        self.width = math.prod(space.shape)
        self.shift = torch.zeros(space.features, dtype=self._float, device=device)

        def by_feature(values: Sequence[float]) -> Tensor:
            return torch.tensor(np.repeat(values, [p.features for p in parts]), device=device)

        self.scale = by_feature([part.scale for part in parts]).float()
        self._numbers = by_feature([part.kind == "numbers" for part in parts])
        self._rounding = by_feature([_WIDE_ROUNDING if p.wide else _ROUNDING for p in parts])
        self._codes = torch.arange(start, start + categories, device=device) if categories else None
        self._adapts = normalize and any(part.kind == "numbers" for part in parts)
        self._count = torch.zeros((), dtype=torch.float64, device=device)
        self._mean = torch.zeros(space.features, dtype=torch.float64, device=device)
        self._variance = torch.zeros_like(self._mean)

    def state(self) -> list[Tensor]:
        return [self.shift, self.scale, self._count, self._mean, self._variance]

    def hide_until_observed(self) -> None:
        """Zero the normalised inputs of the network until their statistics have been measured.

        Unnormalised values could saturate an untrained policy, which would then fill the replay
        buffer with a single action.
        """
        if self._adapts:
            self.scale.masked_fill_(self._numbers, 0)

    def published(self, networks: Sequence[Tensor]) -> list[Tensor]:
        """Add the normalisation statistics to the network's flat tensors, in `PolicySpec` order."""
        shift = self.shift.float()
        remainder = [(self.shift - shift).float()] if self._float is torch.float64 else []
        return [shift, self.scale, *networks, *remainder]

    def write(self, obs: Array, into: Tensor) -> None:
        """Copy observations of `[..., *shape]` into a host tensor of `[..., width]`."""
        if frames.is_cut(obs):
            frames.write(obs, into.numpy())
        else:
            np.copyto(into.numpy(), obs.reshape(into.shape), casting="unsafe")

    def encode(self, obs: Tensor, out: Tensor) -> Tensor:
        """Preprocess stored `[..., width]` observations into float32 `[..., features]` in `out`."""
        if self._codes is not None:
            return out.copy_(obs == self._codes)
        return torch.sub(obs, self.shift, out=out).mul_(self.scale)

    def images(self, obs: Tensor) -> list[Tensor]:
        """Return each image in the observations as `[n, size]`, in its own dtype."""
        return []

    def masks(self, obs: Tensor) -> Tensor | None:
        """Return the `[n, actions]` action masks in the observations, or None if there are none."""
        return None

    def observe(self, obs: Tensor) -> None:
        """Update the running mean and variance from `[n, width]` observations, if normalising."""
        if not self._adapts:
            return
        mean = obs.mean(0)
        variance = (obs - mean).square_().mean(0)
        share = self._count.add_(len(obs)).reciprocal() * len(obs)
        gap = mean - self._mean
        self._variance.lerp_(variance + (1 - share) * gap.square(), share)
        self._mean.add_(share * gap)
        floor = (self._mean * self._rounding).square_().add_(_LEAST_DEVIATION**2)
        self._adopt(self._mean, floor.add_(self._variance).rsqrt_())

    def _adopt(self, shift: Tensor, scale: Tensor) -> None:
        self.shift.copy_(shift)
        self.scale.copy_(scale)


class PackedPreprocessor(Preprocessor):
    """A `Preprocessor` for observations packed as rows of bytes, which it unpacks on the device."""

    def __init__(self, space: PackedObservations, normalize: bool, device: torch.device) -> None:
        super().__init__(space, normalize, device)
        self._space, parts = space, space.parts
        self._one_hot = {
            index: [torch.tensor(array, device=device) for array in part.one_hot]
            for index, part in enumerate(parts)
            if part.kind == "codes"
        }

    def encode(self, obs: Tensor, out: Tensor) -> Tensor:
        exact = out if out.dtype is self._float else self.shift.new_empty(out.shape)
        return torch.sub(self._unscaled(obs, exact), self.shift, out=out).mul_(self.scale)

    def images(self, obs: Tensor) -> list[Tensor]:
        parts = enumerate(self._space.parts)
        return [self._part(obs, index) for index, part in parts if part.kind == "image"]

    def masks(self, obs: Tensor) -> Tensor | None:
        masks = [self._part(obs, index).bool() for index in self._space.mask_parts]
        return torch.cat(masks, 1) if masks else None

    def observe(self, obs: Tensor) -> None:
        if self._adapts:
            super().observe(self._unscaled(obs, self.shift.new_empty(len(obs), len(self.shift))))

    def _adopt(self, shift: Tensor, scale: Tensor) -> None:
        super()._adopt(shift * self._numbers, torch.where(self._numbers, scale, self.scale))

    def _unscaled(self, obs: Tensor, out: Tensor) -> Tensor:
        for index, columns in enumerate(out.split([p.features for p in self._space.parts], -1)):
            if index in self._one_hot:
                entries, codes = self._one_hot[index]
                columns.copy_(self._part(obs, index).long().index_select(-1, entries) == codes)
            elif columns.shape[-1]:
                columns.copy_(self._part(obs, index))
        return out

    def _part(self, obs: Tensor, index: int) -> Tensor:
        dtype: torch.dtype = getattr(torch, self._space.parts[index].dtype)
        return obs[..., self._space.spans[index]].view(dtype)


def build_preprocessor(
    space: Observations | PackedObservations, normalize: bool, device: torch.device
) -> Preprocessor:
    if isinstance(space, PackedObservations):
        return PackedPreprocessor(space, normalize, device)
    return Preprocessor(space, normalize, device)
