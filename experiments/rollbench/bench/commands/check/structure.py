"""Walks nested Gymnasium spaces, and the values that claim to belong to them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from rollbench.core.data.spaces import Array
from rollbench.results.checkup import Leaf

Space = spaces.Space[Any]


def describe(space: Space, path: str) -> list[Leaf]:
    if children := _children(space):
        return [leaf for key, each in children for leaf in describe(each, f"{path}[{key!r}]")]
    dtype = None if space.dtype is None else str(space.dtype)
    name = type(space).__name__
    return [Leaf(path=path, space=name, shape=space.shape, dtype=dtype, values=_values(space))]


def leaves(space: Space, value: Any, path: str) -> Iterator[tuple[str, Space, Any]]:
    """Each innermost space with its part of `value`."""
    if not (children := _children(space)):
        yield path, space, value
    for key, child in children:
        yield from leaves(child, value[key], f"{path}[{key!r}]")


def bounds(space: Space) -> tuple[Array, Array] | None:
    """The least and greatest values of a numeric space."""
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start), np.asarray(space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.asarray(0), np.asarray(1)
    return None


def _children(space: Space) -> list[tuple[Any, Space]]:
    if isinstance(space, spaces.Dict):
        return list(space.spaces.items())
    return list(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else []


def _values(space: Space) -> str:
    if (limits := bounds(space)) is None or not limits[0].size:
        return ""
    low, high = limits
    varies = "" if low.min() == low.max() and high.min() == high.max() else ", by entry"
    return f"{float(low.min()):.4g} to {float(high.max()):.4g}{varies}"
