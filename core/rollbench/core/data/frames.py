"""Splits observations into frames, so that a frame shared by several is stored or sent once.

For example, consecutive stacks of four Atari frames have three frames in common. A frame is a
`bytes` object, and equal frames become the same object. Python frees it when nothing refers to it,
and pickle writes it once. Frames are matched by content, so this is lossless for any env.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from rollbench.core.data.rollout import Rollout
from rollbench.core.data.spaces import Array, PackedObservations, Spaces

_WORTH_SHARING = 64  # the size in bytes of the smallest observation that is split into frames


def shares_frames(spaces: Spaces) -> bool:
    """Return whether observations are large enough byte arrays, such as images, to deduplicate.

    An observation that contains no frame stack is treated as a single frame.
    """
    return spaces.observations.dtype == "uint8" and spaces.observations.nbytes >= _WORTH_SHARING


def new_bytes(spaces: Spaces) -> int:
    """Return an observation's size, less the frames that it shares with the previous one."""
    stacks = [spaces.observations.parts[index] for index in spaces.stacks]
    return spaces.observations.nbytes - sum(p.nbytes - p.nbytes // p.shape[0] for p in stacks)


def frame_spans(spaces: Spaces) -> list[slice]:
    """Return the byte range of each frame within a flattened observation."""
    space, edges = spaces.observations, {0, spaces.observations.nbytes}
    for index in spaces.stacks:
        assert isinstance(space, PackedObservations)
        part, span = space.parts[index], space.spans[index]
        edges.update(range(span.start, span.stop + 1, part.nbytes // part.shape[0]))
    return [slice(*pair) for pair in pairwise(sorted(edges))]


def cut(obs: Array, spans: list[slice], known: dict[bytes, bytes]) -> Array:
    """Split `n` observations into an `[n, len(spans)]` array of `bytes` frames.

    A frame that is already in `known` reuses that object. New frames are added to `known`.
    """
    rows = obs.reshape(len(obs), math.prod(obs.shape[1:]))
    frames = (row[span].tobytes() for row in rows for span in spans)
    shared = (known.setdefault(frame, frame) for frame in frames)
    return np.fromiter(shared, object, len(obs) * len(spans)).reshape(len(obs), len(spans))


def join(frames: Iterable[bytes], shape: tuple[int, ...]) -> Array:
    """Concatenate frames into a uint8 array of the given shape. This reverses `cut`."""
    return np.frombuffer(bytearray().join(frames), np.uint8).reshape(shape)


@dataclass(frozen=True)
class _Joined:
    """A stand-in for an array of observations that pickles as frames and unpickles as the array."""

    frames: list[bytes]
    shape: tuple[int, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return join, (self.frames, self.shape)


def for_pickling(rollout: Rollout, spaces: Spaces) -> Rollout:
    """Return a stand-in for the rollout that pickles each distinct frame only once.

    Unpickling yields the original rollout. The stand-in must not be used for anything else.
    """
    spans, known = frame_spans(spaces), dict[bytes, bytes]()
    arrays: dict[str, Any] = {
        name: _Joined(cut(obs, spans, known).ravel().tolist(), obs.shape)
        for name, obs in (("obs", rollout.obs), ("last_obs", rollout.last_obs))
    }
    return replace(rollout, **arrays)
