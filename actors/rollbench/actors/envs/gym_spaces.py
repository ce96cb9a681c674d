"""Converts Gymnasium spaces to rollbench's `Spaces`, and rejects the unsupported ones."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollbench.actors.envs.nested_actions import flattened
from rollbench.core.data.spaces import (
    MASK,
    Actions,
    BoxActions,
    DiscreteActions,
    MultiDiscreteActions,
    NestedActions,
    Observations,
    PackedObservations,
    Part,
    Spaces,
)
from rollbench.core.errors import BadInput

Path = tuple[str | int, ...]

_LEAST_IMAGE_SIDE = 8
_LARGEST_BOARD, _LARGEST_CODE = 35, 31
_DEEPEST = 32
_MOST_CATEGORIES = 1_000_000
_AS_GOOD_AS_INFINITE = 1e30  # many envs write "unbounded" as their dtype's largest number


def describe(
    observations: Space[Any], actions: Space[Any], info_mask: Any = None, seen: Any = None
) -> Spaces:
    """Convert an env's observation and action spaces to `Spaces`, or raise `BadInput`.

    `seen` is an observation from a reset, which is used to choose input scales and to detect frame
    stacks. `info_mask` is the action mask that the env put in `info`, if any.
    """
    acting = _actions(actions)
    nest = acting if isinstance(acting, NestedActions) else None
    acting = flattened(acting) if isinstance(acting, NestedActions) else acting
    parts = [part for part in _parts(observations, ()) if part.nbytes]
    if seen is not None:
        parts = [_as_seen(part, seen) for part in parts]
    if not parts:
        raise BadInput(f"the observation space {observations} holds no numbers to act on")
    if len({part.name for part in parts}) < len(parts):
        raise BadInput("two entries of the observation have the same dotted name: rename one")
    masks: tuple[int, ...] = ()
    if nest and not acting.counts and any(leaf.counts for leaf in nest.leaves()):
        if info_mask is not None or any(part.path[:1] == (MASK,) for part in parts):
            raise BadInput(
                f"the env gives an {MASK!r}, but masks are not supported when the action space "
                "mixes a Box with discrete spaces. Remove the mask, or make all actions discrete."
            )
    elif not isinstance(acting, BoxActions):
        masks = tuple(index for index, part in enumerate(parts) if part.path[:1] == (MASK,))
        if not masks and info_mask is not None:
            masks = (len(parts),)
            parts.append(Part((MASK,), (flat_mask(info_mask).size,), "bool", "info"))
        size = sum(math.prod(parts[index].shape) for index in masks)
        if masks and size != acting.size:
            raise BadInput(
                f"{MASK!r} has {size} entries, but {actions} needs {acting.size}: one for every "
                "option of every discrete action, concatenated. Rename it if it is not a mask."
            )
    # An observation that is a single array is stored as it is, without packing.
    first = parts[0]
    plain = Observations(first.shape, first.dtype)
    if isinstance(observations, spaces.Discrete):
        plain = Observations((), "int64", *first.categories, *first.starts)
    if plain.parts == tuple(parts):
        return Spaces(plain, acting, nest)
    stacks = tuple(index for index, part in enumerate(parts) if _is_stack(part, seen))
    return Spaces(PackedObservations(tuple(parts), masks), acting, nest, stacks)


def flat_mask(mask: Any) -> Any:
    """Return an action mask as one flat array.

    Gymnasium's mask for a MultiDiscrete space is a tuple with one array for each component.
    """
    by_choice = isinstance(mask, tuple | list) and len(mask) and np.ndim(mask[0])
    return np.concatenate(mask, axis=None) if by_choice else np.ravel(mask)


def _parts(space: Space[Any], path: Path) -> Iterator[Part]:
    """Yield a `Part` for each array in a possibly nested observation space."""
    where = f"the observation's entry {'.'.join(map(str, path))}" if path else "the observation"
    if len(path) > _DEEPEST:
        raise BadInput(
            f"the observation space is nested more than {_DEEPEST} levels deep: flatten it"
        )
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, child in children:
            yield from _parts(child, (*path, key))
    elif isinstance(space, spaces.Box):
        if space.dtype is None or space.dtype.itemsize > 8:
            raise BadInput(f"{where} has the dtype {space.dtype}. Use float64 or a smaller one.")
        yield _box(space, path)
    elif isinstance(space, spaces.MultiBinary):
        yield Part(path, space.shape, "int8", "levels")
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts, starts = _counts(space, where)
        yield Part(path, space.shape or (), "int64", "codes", 1.0, counts, starts)
    else:
        raise BadInput(
            f"{where} is a {type(space).__name__}, which is not supported. Use Box, Discrete, "
            "MultiDiscrete or MultiBinary, in any nesting of Dict and Tuple: pad what varies in "
            "length to a fixed shape, or drop the entry with gymnasium.wrappers.FilterObservation."
        )


def _box(space: spaces.Box, path: Path) -> Part:
    shape, dtype = space.shape, str(space.dtype)
    low, high = float(space.low.min(initial=0)), float(space.high.max(initial=0))
    as_bytes, scale = dtype == "uint8", 1 / max(high, 1)
    axis = _height_axis(shape)
    pixels = as_bytes or (len(shape) > 2 and low == 0 and high in (1, 255))
    if pixels and axis is not None and path[:1] != (MASK,):
        return Part(path, shape, dtype, "image", scale, height_axis=axis)
    return Part(path, shape, dtype, "levels", scale) if as_bytes else Part(path, shape, dtype)


def _as_seen(part: Part, seen: Any) -> Part:
    """Adjust the scale of an observation part to the values in a real observation.

    For example, a uint8 grid of tile codes from 0 to 10 would be almost zero if it were divided by
    255 like an image, so it is left unscaled.
    """
    small_image = part.kind == "image" and min(part.input_shape[1:]) <= _LARGEST_BOARD
    if not (small_image or (part.kind, part.dtype) == ("levels", "uint8")) or MASK in part.path:
        return part
    try:
        largest = float(np.max(np.asarray(reduce(getitem, part.path, seen))))
    except (LookupError, TypeError, ValueError, RuntimeError):
        return part  # a malformed observation is reported when it is packed
    if small_image:
        return replace(part, scale=1.0) if 0 < largest <= _LARGEST_CODE < 1 / part.scale else part
    return replace(part, kind="numbers", scale=1.0 if largest <= _LARGEST_CODE else part.scale)


def _is_stack(part: Part, seen: Any) -> bool:
    """Return whether an image is a stack of frames, judging by the first observation.

    At the start of an episode, a frame stack is padded with zeros or with copies of one frame.
    """
    if seen is None or part.kind != "image" or not part.height_axis or part.shape[0] < 2:
        return False
    if part.shape[0] == len(part.shape) == 3:  # red, green and blue
        return False
    try:
        first = np.asarray(reduce(getitem, part.path, seen)).reshape(-1, *part.shape)[0]
    except (LookupError, TypeError, ValueError, RuntimeError):
        return False  # a malformed observation is reported when it is packed
    return not first[:-1].any() or bool((first == first[0]).all())


def _height_axis(shape: tuple[int, ...]) -> int | None:
    """Return the axis that is an image's height, or None if the shape cannot be an image.

    Height and width are neighbouring axes. A square pair is preferred, and then the largest pair.
    """
    if len(shape) > 4:
        return None
    sides = {axis: shape[axis : axis + 2] for axis in reversed(range(len(shape) - 1))}
    fitting = [axis for axis, pair in sides.items() if min(pair) >= _LEAST_IMAGE_SIDE]
    return max(fitting, key=lambda a: (len(set(sides[a])) == 1, min(sides[a])), default=None)


def _counts(space: Any, where: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the number of categories and the first value of each component of a discrete space."""
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    counts, starts = (tuple(np.ravel(array).tolist()) for array in (sizes, space.start))
    if sum(counts) > _MOST_CATEGORIES:
        raise BadInput(
            f"{where} has {sum(counts):,} categories, and the limit is {_MOST_CATEGORIES:,}. "
            "Split it into a MultiDiscrete of smaller ones, or use a Box."
        )
    return counts, starts


def _actions(space: Space[Any]) -> Actions | NestedActions:
    nests = isinstance(space, spaces.Dict | spaces.Tuple)
    if 0 in (getattr(space, "shape", None) or ()) or (nests and not len(space)):  # type: ignore[arg-type]
        raise BadInput(f"the action space {space} is empty")
    if isinstance(space, spaces.Dict):
        return NestedActions(tuple(space.keys()), tuple(map(_actions, space.values())))
    if isinstance(space, spaces.Tuple):
        return NestedActions(None, tuple(map(_actions, space)))
    if isinstance(space, spaces.Discrete):
        (size,), (start,) = _counts(space, "the action")
        return DiscreteActions(size, start)
    if isinstance(space, spaces.MultiDiscrete):
        return MultiDiscreteActions(space.shape, *_counts(space, "the action"), str(space.dtype))
    if isinstance(space, spaces.MultiBinary):
        bits = math.prod(space.shape)
        return MultiDiscreteActions(space.shape, (2,) * bits, (0,) * bits, str(space.dtype))
    if isinstance(space, spaces.Box):
        low, high = (tuple(map(_bound, bound.flat)) for bound in (space.low, space.high))
        return BoxActions(space.shape, low, high, str(space.dtype))
    raise BadInput(
        f"{type(space).__name__} actions are not supported. Use Box, Discrete, MultiDiscrete or "
        "MultiBinary, in any nesting of Dict and Tuple."
    )


def _bound(value: Any) -> float:
    bound = float(value)
    return math.copysign(math.inf, bound) if abs(bound) >= _AS_GOOD_AS_INFINITE else bound
