"""Splits observations into frames, so that a frame shared by several is stored or sent once.

For example, consecutive stacks of four Atari frames have three frames in common. A frame is a
`bytes` object, and equal frames become the same object. Python frees it when nothing refers to it,
and a message holds it once. Frames are matched by content, so this is lossless for any env.

Observations stay cut from the actor to the learner, which writes them into its input buffer.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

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


def is_cut(obs: Array) -> bool:
    """Return whether an array holds frames in place of the observations' numbers."""
    return obs.dtype.kind == "O"


def cut(obs: Array, spans: list[slice], known: dict[bytes, bytes]) -> Array:
    """Split `n` observations into an `[n, len(spans)]` array of `bytes` frames.

    A frame that is already in `known` reuses that object. New frames are added to `known`.
    Observations that arrive cut are copied out of the message that they came in.
    """
    if is_cut(obs):
        entries = obs.ravel().tolist()
        distinct = {id(frame): frame for frame in entries}
        copies = {key: bytes(frame) for key, frame in distinct.items()}
        frames = (copies[id(frame)] for frame in entries)
    else:
        rows = obs.reshape(len(obs), math.prod(obs.shape[1:]))
        frames = (row[span].tobytes() for row in rows for span in spans)
    shared = (known.setdefault(frame, frame) for frame in frames)
    return np.fromiter(shared, object, len(obs) * len(spans)).reshape(len(obs), len(spans))


def join(frames: Iterable[bytes], shape: tuple[int, ...]) -> Array:
    """Concatenate frames into a uint8 array of the given shape. This reverses `cut`."""
    return np.frombuffer(bytearray().join(frames), np.uint8).reshape(shape)


def cut_rollout(rollout: Rollout, spans: list[slice], known: dict[bytes, bytes]) -> Rollout:
    """Return the rollout with its observations cut into frames, which `known` may share."""
    obs, last_obs = (cut(each, spans, known) for each in (rollout.obs, rollout.last_obs))
    return replace(rollout, obs=obs, last_obs=last_obs)


def write(obs: Array, out: Array) -> None:
    """Write `[..., frames]` cut observations into a uint8 array of `[..., nbytes]`."""
    if out.flags.c_contiguous:
        write_in_turn(obs.ravel().tolist(), out)
    else:
        for part, place in zip(obs, out, strict=True):
            write(part, place)


def write_in_turn(frames: Iterable[bytes], out: Array) -> None:
    """Write frames one after another into a contiguous uint8 array."""
    view, start = out.reshape(-1).data, 0
    for frame in frames:
        view[start : (start := start + len(frame))] = frame
