"""Descriptions of an env's observation and action spaces that do not depend on Gymnasium."""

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
"""The key, in a Dict observation or in `info`, of the mask that says which actions are allowed."""
FORBIDDEN = -1e9
"""The logit given to a masked-out action. It is finite, so that p·log p is 0 and not NaN."""


@dataclass(frozen=True)
class Part:
    """One array within an observation, and how it is preprocessed for a network.

    `kind` selects the preprocessing:

    - numbers: normalised by running statistics, or with --no-normalize multiplied by `scale`
    - levels: multiplied by `scale` and never normalised, as suits bits and bytes
    - codes: each entry is one-hot encoded, over `categories` values that begin at `starts`
    - image: multiplied by `scale`, and reshaped to `[channels, height, width]`
    - info: an action mask that came in `info`, which the network does not see
    """

    path: tuple[str | int, ...]  # the keys that lead to this array through nested Dicts and Tuples
    shape: tuple[int, ...]
    dtype: str
    kind: Literal["numbers", "levels", "codes", "image", "info"] = "numbers"
    scale: float = 1.0
    categories: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    height_axis: int = 0  # the next axis is the image's width, and all other axes are channels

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
        """The number of values that this part adds to a network's flat input vector.

        It is 0 for images, which are passed separately, and for an action mask from `info`.
        """
        return 0 if self.kind in ("image", "info") else math.prod(self.input_shape)

    @property
    def wide(self) -> bool:
        """Whether converting this part to float32 could lose precision, as for a Unix timestamp."""
        return self.kind == "numbers" and not np.can_cast(self.dtype, np.float32)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape in which a torch network receives this part, without the batch axis."""
        if self.kind == "image":
            height, width = self.shape[self.height_axis : self.height_axis + 2]
            return math.prod(self.shape) // (height * width), height, width
        return (sum(self.categories),) if self.kind == "codes" else self.shape or (1,)

    @cached_property
    def one_hot(self) -> tuple[Array, Array]:
        """Two lookup arrays, `entries` and `values`, for one-hot encoding this part.

        Feature `i` is 1 where the part's entry number `entries[i]` equals `values[i]`.
        """
        entries = np.repeat(np.arange(len(self.categories)), self.categories)
        values = [s + np.arange(n) for s, n in zip(self.starts, self.categories, strict=True)]
        return entries, np.concatenate(values)


@dataclass(frozen=True)
class Observations:
    """An observation space that is a single array.

    Observations are sent and stored in this shape and dtype, and become float32 only at a network's
    input. A Discrete space has shape `()` and `categories` above zero, and is one-hot encoded.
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
        """Flatten or one-hot encode `[n, *shape]` to `[n, features]`, as a view if possible."""
        if self.categories:
            return np.equal(obs[:, None], np.arange(self.start, self.start + self.categories))
        return obs.reshape(len(obs), self.features)


@dataclass(frozen=True)
class PackedObservations:
    """An observation space whose arrays are packed into one row of bytes, each in its own dtype.

    Nested, image and masked observations use this form. Code that sends or stores observations
    therefore sees one array, however deeply the env nested them.
    """

    parts: tuple[Part, ...]
    mask_parts: tuple[int, ...] = ()  # indices of the parts that together form the action mask

    dtype: ClassVar[str] = "uint8"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.nbytes,)

    @property
    def features(self) -> int:
        return sum(part.features for part in self.parts)

    @cached_property
    def spans(self) -> list[slice]:
        """The byte range of each part within a packed observation, aligned for the part's dtype."""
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
        """Unpack `[..., nbytes]` observations into a `[..., size]` view of each part."""
        return [obs[..., s].view(p.dtype) for p, s in zip(self.parts, self.spans, strict=True)]

    def encode(self, obs: Array) -> Array:
        """Convert packed `[n, nbytes]` observations to a network's `[n, features]` input.

        The result is float32, or float64 if any part needs that precision.
        """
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
    """Return whether observations must be centred in float64 before they are cast to float32."""
    return any(part.wide for part in space.parts)


@dataclass(frozen=True)
class DiscreteActions:
    """A Discrete action space.

    Actions are stored as zero-based int64 indices `[n, 1]`. The env receives index + `start`.
    """

    size: int
    start: int = 0

    @property
    def counts(self) -> tuple[int, ...]:
        return (self.size,)


@dataclass(frozen=True)
class MultiDiscreteActions:
    """An action space of several discrete choices that are made at once.

    Actions are stored as zero-based int64 indices `[n, len(counts)]`. A MultiBinary space is the
    case in which every count is 2.
    """

    shape: tuple[int, ...]
    counts: tuple[int, ...]
    starts: tuple[int, ...]
    dtype: str = "int64"

    @property
    def size(self) -> int:
        """The total number of logits, summed over all the choices."""
        return sum(self.counts)


def choice_table(counts: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the indices that arrange a multi-discrete action's logits as one row per choice.

    Both results are `[choices, max(counts)]`. The first holds indices into the flat logits. The
    second is false where a choice with fewer options was padded.
    """
    sizes, options = np.array(counts)[:, None], np.arange(max(counts))
    real = options < sizes
    return np.where(real, np.cumsum(counts)[:, None] - sizes + options, 0), real


@dataclass(frozen=True)
class BoxActions:
    """A continuous (Box) action space.

    Actions are stored as float32 `[n, size]`, rescaled so that the bounds are −1 and 1.
    """

    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    dtype: str = "float32"

    counts: ClassVar[tuple[int, ...]] = ()  # a continuous action has no discrete choices

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def bounded(self) -> bool:
        return all(map(math.isfinite, self.low + self.high))

    def centre_and_radius(self) -> tuple[Array, Array]:
        """Return the offset and scale that map actions in [−1, 1] to the env's bounds.

        An unbounded action has offset 0 and scale 1.
        """
        bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        return (high + low) / 2, (high - low) / 2


Actions = DiscreteActions | MultiDiscreteActions | BoxActions


@dataclass(frozen=True)
class NestedActions:
    """A Dict action space, or a Tuple action space if `keys` is None."""

    keys: tuple[str | int, ...] | None
    children: tuple["NestedActions | Actions", ...]

    def leaves(self) -> list[Actions]:
        nested = (c.leaves() if isinstance(c, NestedActions) else [c] for c in self.children)
        return [leaf for leaves in nested for leaf in leaves]


@dataclass(frozen=True)
class Spaces:
    """The observation and action spaces of one env."""

    observations: Observations | PackedObservations
    actions: Actions  # for a nested action space, its leaves concatenated
    nest: NestedActions | None = None
    stacks: tuple[int, ...] = ()  # indices of the observation's parts that are frame stacks
    mask_method: bool = False  # whether the env has an action_masks() method

    def with_scales(self, scales: Sequence[float]) -> "Spaces":
        """Return a copy whose observation parts use the given scales, such as a checkpoint's."""
        if isinstance(space := self.observations, Observations) or len(scales) != len(space.parts):
            return self
        parts = tuple(replace(p, scale=float(s)) for p, s in zip(space.parts, scales, strict=True))
        return replace(self, observations=replace(space, parts=parts))

    def without_info_mask(self) -> "Spaces":
        """Return the spaces that the env would have if it returned no action mask in `info`."""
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
        """Extract the `[n, actions]` action masks from observations. True means allowed.

        Call this only if `masked` is true.
        """
        assert isinstance(self.observations, PackedObservations)
        parts = self.observations.split(obs)
        return np.concatenate([parts[i] != 0 for i in self.observations.mask_parts], axis=1)

    @property
    def masked(self) -> bool:
        observations = self.observations
        return isinstance(observations, PackedObservations) and bool(observations.mask_parts)
