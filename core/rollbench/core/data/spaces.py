"""What an environment's observations and actions look like, free of Gymnasium's classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]


MASK = "action_mask"
"""The entry of a Dict observation, or of `info`, that says which actions are allowed."""
FORBIDDEN = -1e9
"""The logit of an action that is not allowed. It is finite, so that p·log p is 0 and not NaN."""


@dataclass(frozen=True)
class Part:
    """One array of an observation, and how a network reads it.

    - numbers: normalised by running statistics, or with --no-normalize multiplied by `scale`
    - levels: multiplied by `scale`, as bits are
    - codes: each entry one-hot, over `categories` values from `starts`
    - image: multiplied by `scale`, as `[channels, height, width]`
    - info: not at all. It is an action mask that came in `info`.
    """

    path: tuple[str | int, ...]  # the keys that lead to it, through Dicts and Tuples
    shape: tuple[int, ...]
    dtype: str
    kind: Literal["numbers", "levels", "codes", "image", "info"] = "numbers"
    scale: float = 1.0
    categories: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    height_axis: int = 0  # an image's width follows it, and every other axis counts as channels

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def title(self) -> str:
        return f"observation's {self.name}" if self.path else "observation"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def features(self) -> int:
        """Its share of the flat vector that `encode` makes. Images stay out of that."""
        return 0 if self.kind in ("image", "info") else math.prod(self.input_shape)

    @property
    def wide(self) -> bool:
        """Whether float32 could lose its numbers' differences, as it would those of a Unix time."""
        return self.kind == "numbers" and not np.can_cast(self.dtype, np.float32)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """As a torch network receives it."""
        if self.kind == "image":
            height, width = self.shape[self.height_axis : self.height_axis + 2]
            return math.prod(self.shape) // (height * width), height, width
        return (sum(self.categories),) if self.kind == "codes" else self.shape or (1,)

    @cached_property
    def one_hot(self) -> tuple[Array, Array]:
        """For each feature of codes, the entry that it looks at and the value that turns it on."""
        entries = np.repeat(np.arange(len(self.categories)), self.categories)
        values = [s + np.arange(n) for s, n in zip(self.starts, self.categories, strict=True)]
        return entries, np.concatenate(values)


@dataclass(frozen=True)
class Observations:
    """One array, which travels in this shape and dtype, and becomes float32 only in a network.

    A Discrete space has shape `()` and `categories` above zero, and is read as one-hot.
    """

    shape: tuple[int, ...]
    dtype: str = "float32"
    categories: int = 0
    start: int = 0

    @cached_property
    def features(self) -> int:
        """The width of a network's input."""
        return self.categories or math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def parts(self) -> tuple[Part]:
        if self.categories:
            return (Part((), (), self.dtype, "codes", 1.0, (self.categories,), (self.start,)),)
        if self.dtype == "uint8":
            return (Part((), self.shape, self.dtype, "levels", 1 / 255),)
        return (Part((), self.shape, self.dtype),)

    def split(self, obs: Array) -> list[Array]:
        return [obs]

    def encode(self, obs: Array) -> Array:
        """`[n, *shape]` as `[n, features]`, without a copy where possible."""
        if self.categories:
            return np.equal(obs[:, None], np.arange(self.start, self.start + self.categories))
        return obs.reshape(len(obs), self.features)


@dataclass(frozen=True)
class PackedObservations:
    """Any other observation, as one row of bytes that holds each part in its own dtype.

    So whatever moves or stores observations sees one array, however deeply they were nested.
    """

    parts: tuple[Part, ...]
    mask_parts: tuple[int, ...] = ()  # those that, end to end, are the action mask

    dtype: ClassVar[str] = "uint8"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.nbytes,)

    @property
    def features(self) -> int:
        return sum(part.features for part in self.parts)

    @cached_property
    def spans(self) -> list[slice]:
        """Each part's bytes in a row, aligned for its dtype."""
        spans, end = [], 0
        for part in self.parts:
            start = end + -end % np.dtype(part.dtype).itemsize
            end = start + part.nbytes
            spans.append(slice(start, end))
        return spans

    @property
    def nbytes(self) -> int:
        end: int = self.spans[-1].stop
        return end + -end % max(np.dtype(part.dtype).itemsize for part in self.parts)

    def split(self, obs: Array) -> list[Array]:
        """Views of `[..., nbytes]` as each part's `[..., size]`."""
        return [obs[..., s].view(p.dtype) for p, s in zip(self.parts, self.spans, strict=True)]

    def encode(self, obs: Array) -> Array:
        """`[n, nbytes]` as `[n, features]`, in float64 if any part needs that."""
        columns = [np.zeros((len(obs), 0), np.float32)]
        for part, values in zip(self.parts, self.split(obs), strict=True):
            if part.kind == "codes":
                entries, codes = part.one_hot
                columns.append(values[:, entries] == codes)
            elif part.features:
                columns.append(values)
        return np.concatenate(columns, axis=1, dtype=self._float)

    @cached_property
    def _float(self) -> type[np.floating[Any]]:
        return np.float64 if is_wide(self) else np.float32


def is_wide(space: Observations | PackedObservations) -> bool:
    """Whether its mean must be subtracted in float64, before a network gets it as float32."""
    return any(part.wide for part in space.parts)


@dataclass(frozen=True)
class DiscreteActions:
    """Stored as int64 indices `[n, 1]` from zero; the environment receives index + `start`."""

    size: int
    start: int = 0

    @property
    def counts(self) -> tuple[int, ...]:
        return (self.size,)


@dataclass(frozen=True)
class MultiDiscreteActions:
    """Several choices at once, stored as int64 indices `[n, len(counts)]` from zero.

    A MultiBinary space is this with counts of 2.
    """

    shape: tuple[int, ...]
    counts: tuple[int, ...]
    starts: tuple[int, ...]
    dtype: str = "int64"

    @property
    def size(self) -> int:
        """The logits of all the choices, end to end."""
        return sum(self.counts)


def choice_table(counts: tuple[int, ...]) -> tuple[Array, Array]:
    """Where each choice's logits are, padded to `[choices, longest]`, and which places are real."""
    sizes, options = np.array(counts)[:, None], np.arange(max(counts))
    real = options < sizes
    return np.where(real, np.cumsum(counts)[:, None] - sizes + options, 0), real


@dataclass(frozen=True)
class BoxActions:
    """Stored as float32 `[n, size]` in the policy's units, where the bounds are −1 and 1."""

    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    dtype: str = "float32"

    counts: ClassVar[tuple[int, ...]] = ()  # it is made of no choices

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def bounded(self) -> bool:
        return all(map(math.isfinite, self.low + self.high))

    def centre_and_radius(self) -> tuple[Array, Array]:
        """Where the policy's 0 is, and how far its 1 goes. An unbounded action is not scaled."""
        bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        return (high + low) / 2, (high - low) / 2


Actions = DiscreteActions | MultiDiscreteActions | BoxActions


@dataclass(frozen=True)
class NestedActions:
    """A Dict of actions, or without `keys` a Tuple."""

    keys: tuple[str | int, ...] | None
    children: tuple["NestedActions | Actions", ...]

    def leaves(self) -> list[Actions]:
        nested = (c.leaves() if isinstance(c, NestedActions) else [c] for c in self.children)
        return [leaf for leaves in nested for leaf in leaves]


@dataclass(frozen=True)
class Spaces:
    observations: Observations | PackedObservations
    actions: Actions  # of nested ones, their leaves end to end
    nest: NestedActions | None = None
    stacks: tuple[int, ...] = ()  # the observation's parts that are stacks of frames
    mask_method: bool = False  # whether the env has an action_masks() method

    def with_scales(self, scales: Sequence[float]) -> "Spaces":
        """With these scales for its parts, as a checkpoint was trained with."""
        if isinstance(space := self.observations, Observations) or len(scales) != len(space.parts):
            return self
        parts = tuple(replace(p, scale=float(s)) for p, s in zip(space.parts, scales, strict=True))
        return replace(self, observations=replace(space, parts=parts))

    def without_info_mask(self) -> "Spaces":
        """As the env would be described if it gave no mask in `info`."""
        *parts, last = self.observations.parts
        if last.kind != "info":
            return self
        first = parts[0]
        plain = Observations(first.shape, first.dtype)
        if first.kind == "codes" and not first.shape:
            plain = Observations((), "int64", *first.categories, *first.starts)
        observations = plain if plain.parts == tuple(parts) else PackedObservations(tuple(parts))
        return replace(self, observations=observations, mask_method=False)

    def masks(self, obs: Array) -> Array:
        """Of masked spaces: `[n, actions]`, true where an action is allowed."""
        assert isinstance(self.observations, PackedObservations)
        parts = self.observations.split(obs)
        return np.concatenate([parts[i] != 0 for i in self.observations.mask_parts], axis=1)

    @property
    def masked(self) -> bool:
        observations = self.observations
        return isinstance(observations, PackedObservations) and bool(observations.mask_parts)
