"""Traverses nested Gymnasium spaces, together with the values that should belong to them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from rollbench.core.data.spaces import Array

Space = spaces.Space[Any]


def leaves(space: Space, value: Any, path: str) -> Iterator[tuple[str, Space, Any]]:
    """Yield the path, the space and the part of `value` for each innermost space."""
    if not (nested := children(space)):
        yield path, space, value
    for key, child in nested:
        yield from leaves(child, value[key], f"{path}[{key!r}]")


def bounds(space: Space) -> tuple[Array, Array] | None:
    """Return the lowest and highest values of a numeric space, or None for any other space."""
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start), np.asarray(space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.asarray(0), np.asarray(1)
    return None


def children(space: Space) -> list[tuple[Any, Space]]:
    """Return the (key, space) pairs within a Dict or Tuple space, or an empty list."""
    if isinstance(space, spaces.Dict):
        return list(space.spaces.items())
    return list(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else []
