"""Stores the image observations of a replay buffer, keeping each distinct frame only once."""

from collections.abc import Mapping

import numpy as np

from rollbench.core.data import frames
from rollbench.core.data.rollout import Ints, Rollout
from rollbench.core.data.spaces import Array, Spaces
from rollbench.core.errors import BadInput


class FrameStore:
    """Image storage in which each transition refers to shared frames instead of copying them."""

    def __init__(self, spaces: Spaces, capacity: int) -> None:
        self._spans = frames.frame_spans(spaces)
        self._slots = np.empty((2, capacity, len(self._spans)), object)
        # Recently seen frames, keyed by content. They are kept between calls because an env's
        # rollout begins with the frames that ended its previous rollout.
        self._recent: dict[bytes, bytes] = {}
        self._recent_limit = capacity // 4

    def cut(self, rollout: Rollout) -> Rollout:
        """Return the rollout with each observation replaced by references to shared frames."""
        if len(self._recent) > self._recent_limit:
            self._recent.clear()
        return frames.cut_rollout(rollout, self._spans, self._recent)

    def put(self, slots: Ints, obs: Array, next_obs: Array) -> None:
        self._slots[:, slots] = obs, next_obs

    def take(self, slots: Ints) -> Array:
        """Return the observations and next observations in `slots`, as `[slots, 2, frames]`."""
        return self._slots.take(slots, axis=1).swapaxes(0, 1)

    def state(self, held: int) -> dict[str, Array]:
        numbers: dict[bytes, int] = {}
        slots = self._slots[:, :held]
        places = [numbers.setdefault(frame, len(numbers)) for frame in slots.flat]
        return {
            "frames": frames.join(numbers, (-1,)),
            "frame_ends": np.cumsum([len(frame) for frame in numbers], dtype=np.int64),
            "frame_numbers": np.array(places, np.int64).reshape(slots.shape),
        }

    def restore(self, state: Mapping[str, Array], held: int) -> None:
        numbers = state.get("frame_numbers")
        if numbers is None or numbers.shape != self._slots[:, :held].shape:
            raise BadInput(
                "the checkpoint's replay buffer holds images that do not match this env's. "
                "Resume with the env and wrappers that the checkpoint was saved with."
            )
        pieces = np.split(state["frames"], state["frame_ends"][:-1])
        self._slots[:, :held] = np.fromiter((piece.tobytes() for piece in pieces), object)[numbers]
