"""Observations cut into frames, so that a frame which several of them hold is kept or sent once.

A frame is a `bytes`, and equal frames become one object. Python frees it with its last user, and
pickle writes it once. Frames are matched by content, so nothing is lost whatever the env does.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from rollbench.core.data.rollout import Rollout
from rollbench.core.data.spaces import Array, PackedObservations, Spaces

_WORTH_SHARING = 64  # bytes


def shares_frames(spaces: Spaces) -> bool:
    """True of images and other wide rows of bytes. A row that holds no stack is a single frame."""
    return spaces.observations.dtype == "uint8" and spaces.observations.nbytes >= _WORTH_SHARING


def new_bytes(spaces: Spaces) -> int:
    """What a step adds: its observation, less the frames that the one before it held."""
    stacks = [spaces.observations.parts[index] for index in spaces.stacks]
    return spaces.observations.nbytes - sum(p.nbytes - p.nbytes // p.shape[0] for p in stacks)


def frame_spans(spaces: Spaces) -> list[slice]:
    space, edges = spaces.observations, {0, spaces.observations.nbytes}
    for index in spaces.stacks:
        assert isinstance(space, PackedObservations)
        part, span = space.parts[index], space.spans[index]
        edges.update(range(span.start, span.stop + 1, part.nbytes // part.shape[0]))
    return [slice(*pair) for pair in pairwise(sorted(edges))]


def cut(obs: Array, spans: list[slice], known: dict[bytes, bytes]) -> Array:
    """`[n, spans]` of objects. Those that are not in `known` yet are added to it."""
    rows = obs.reshape(len(obs), math.prod(obs.shape[1:]))
    frames = (row[span].tobytes() for row in rows for span in spans)
    shared = (known.setdefault(frame, frame) for frame in frames)
    return np.fromiter(shared, object, len(obs) * len(spans)).reshape(len(obs), len(spans))


def join(frames: Iterable[bytes], shape: tuple[int, ...]) -> Array:
    return np.frombuffer(bytearray().join(frames), np.uint8).reshape(shape)


@dataclass(frozen=True)
class _Joined:
    """Unpickles as the array that was cut."""

    frames: list[bytes]
    shape: tuple[int, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return join, (self.frames, self.shape)


def for_pickling(rollout: Rollout, spaces: Spaces) -> Rollout:
    """Of use only to pickle, which then writes each frame once, and reads the same rollout back."""
    spans, known = frame_spans(spaces), dict[bytes, bytes]()
    arrays: dict[str, Any] = {
        name: _Joined(cut(obs, spans, known).ravel().tolist(), obs.shape)
        for name, obs in (("obs", rollout.obs), ("last_obs", rollout.last_obs))
    }
    return replace(rollout, **arrays)
