"""What an environment's observations and actions look like, free of Gymnasium's classes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Observations:
    """Observations travel in this shape and dtype, and become float32 only inside a network.

    A Discrete space has shape `()` and `categories` above zero, and is read as one-hot.
    """

    shape: tuple[int, ...]
    dtype: str = "float32"
    categories: int = 0
    start: int = 0

    @property
    def features(self) -> int:
        """The width of a network's input."""
        return self.categories or math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def encode(self, obs: Array) -> Array:
        """`[n, *shape]` as `[n, features]`, without a copy where possible."""
        if self.categories:
            return np.equal(obs[:, None], np.arange(self.start, self.start + self.categories))
        return obs.reshape(len(obs), self.features)


@dataclass(frozen=True)
class DiscreteActions:
    """Stored as int64 indices `[n]` from zero; the environment receives index + `start`."""

    size: int
    start: int = 0


@dataclass(frozen=True)
class BoxActions:
    """Stored as float32 `[n, size]` in the policy's units, where the bounds are −1 and 1."""

    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    dtype: str = "float32"

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def bounded(self) -> bool:
        return all(map(math.isfinite, self.low + self.high))


@dataclass(frozen=True)
class Spaces:
    observations: Observations
    actions: DiscreteActions | BoxActions
