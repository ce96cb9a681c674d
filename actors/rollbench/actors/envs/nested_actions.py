"""Converts between Dict or Tuple actions and the single flat action that a policy outputs.

If all parts of the action are discrete, the flat action is one MultiDiscrete. If any part is a Box,
the flat action is one Box. That Box has a score for each option of each discrete part, and the
option with the highest score is taken.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rollbench.core.data.spaces import (
    Actions,
    Array,
    BoxActions,
    DiscreteActions,
    MultiDiscreteActions,
    NestedActions,
)


def flattened(nest: NestedActions) -> MultiDiscreteActions | BoxActions:
    """Return the flat action space that a policy uses for a Dict or Tuple action space."""
    leaves = nest.leaves()
    if all(leaf.counts for leaf in leaves):
        counts = tuple(count for leaf in leaves for count in leaf.counts)
        return MultiDiscreteActions((len(counts),), counts, (0,) * len(counts))
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    for leaf in leaves:
        low += leaf.low if isinstance(leaf, BoxActions) else (-1.0,) * leaf.size
        high += leaf.high if isinstance(leaf, BoxActions) else (1.0,) * leaf.size
    return BoxActions((len(low),), low, high, "float64")


def nested(nest: NestedActions | None, action: Any) -> Any:
    """Convert a flat action of shape `[..., size]` to the Dict or Tuple that the env expects.

    The action is returned unchanged if `nest` is None.
    """
    return action if nest is None else _build(nest, _leaf_values(nest, action))


def _build(node: NestedActions | Actions, values: Iterator[Any]) -> Any:
    if not isinstance(node, NestedActions):
        return next(values)
    children = tuple(_build(child, values) for child in node.children)
    return children if node.keys is None else dict(zip(node.keys, children, strict=True))


def _leaf_values(nest: NestedActions, flat: Array) -> Iterator[Any]:
    scores, start = flat.dtype.kind == "f", 0
    for leaf in nest.leaves():
        width = leaf.size if scores else len(leaf.counts)
        values, start = flat[..., start : start + width], start + width
        if scores and leaf.counts:
            options = np.split(values, np.cumsum(leaf.counts)[:-1], axis=-1)
            values = np.stack([each.argmax(-1) for each in options], axis=-1)
        if isinstance(leaf, DiscreteActions):
            yield values[..., 0] + leaf.start
            continue
        if isinstance(leaf, MultiDiscreteActions):
            values = values + leaf.starts
        elif np.dtype(leaf.dtype).kind != "f":
            values = values.round()
        yield values.astype(leaf.dtype).reshape((*flat.shape[:-1], *leaf.shape))
