"""A ring buffer of transitions with prioritized sampling."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollbench.core.data.batches import TransitionBatch
from rollbench.core.data.frames import frame_spans, new_bytes, shares_frames
from rollbench.core.data.rollout import Allocate, Ints, Rollout
from rollbench.core.data.spaces import Array, Floats, Spaces
from rollbench.core.errors import BadInput
from rollbench.replay.frame_store import FrameStore
from rollbench.replay.n_step import n_step
from rollbench.replay.prioritization import Doubles, Prioritization, stratified


def row_dtype(spaces: Spaces) -> np.dtype[Any]:
    """Return the structured dtype that stores one transition contiguously, to be copied at once."""
    obs, choices = (spaces.observations.dtype, spaces.observations.shape), spaces.actions.counts
    actions = ("i4", (len(choices),)) if choices else ("f4", (spaces.actions.size,))
    columns: list[Any] = [] if shares_frames(spaces) else [("obs", *obs), ("next_obs", *obs)]
    columns += [("actions", *actions), ("rewards", "f4"), ("discounts", "f4")]
    return np.dtype(columns, align=True)


def transition_bytes(spaces: Spaces) -> int:
    if not shares_frames(spaces):
        return row_dtype(spaces).itemsize
    references = 2 * 8 * len(frame_spans(spaces))
    return row_dtype(spaces).itemsize + references + sys.getsizeof(b"") + new_bytes(spaces)


@dataclass(frozen=True)
class TakenRows:
    """Rows that were drawn from a ring buffer, before they are given importance weights."""

    keys: Ints
    priorities: Doubles
    rows: Array  # [n, bytes], laid out as `row_dtype` says
    frames: Array | None  # [n, 2, frames], the cut observation and next observation of each row

    def as_batch(self, dtype: np.dtype[Any], weights: Floats) -> TransitionBatch:
        """Return the rows as minibatches, in the `[steps, size]` shape of their weights."""
        rows = self.rows.view(dtype).reshape(weights.shape)
        if self.frames is None:
            obs, next_obs = rows["obs"], rows["next_obs"]
        else:
            obs, next_obs = (self.frames[:, index].reshape(*weights.shape, -1) for index in (0, 1))
        return TransitionBatch(
            obs, rows["actions"], rows["rewards"], next_obs, rows["discounts"], weights
        )


class TransitionRing:
    """A fixed-size buffer of n-step transitions that overwrites the oldest and draws by priority.

    A row's key is the number of rows written before it, and its slot is key % capacity. Image
    observations are stored separately, in a `FrameStore`.
    """

    def __init__(
        self,
        spaces: Spaces,
        capacity: int,
        prioritization: Prioritization,
        rng: np.random.Generator,
        gamma: float = 0.99,
        steps: int = 1,
        allocate: Allocate = np.empty,
    ) -> None:
        # Imported late, because it loads numba, which planning a run does not need.
        from rollbench.replay.sum_tree import SumTree

        self.inserted = 0
        self._written = 0
        self._frames = FrameStore(spaces, capacity) if shares_frames(spaces) else None
        self._capacity = capacity
        self._prioritization = prioritization
        self._rng, self._allocate = rng, allocate
        self._gamma, self._steps = gamma, steps
        self._tree = SumTree(capacity)
        # The highest priority so far, which new rows get so that they are drawn soon.
        self.highest = 1.0
        self._rows = np.empty(capacity, row_dtype(spaces))
        self._bytes = self._rows.view(np.uint8).reshape(capacity, -1)

    def insert(self, rollout: Rollout) -> None:
        returns, discounts, spans = n_step(rollout, self._steps, self._gamma)
        kept = slice(-self._capacity, None)
        slots = np.arange(self._written, self._written + len(rollout))[kept] % self._capacity
        rollout = self._frames.cut(rollout) if self._frames else rollout
        next_obs = rollout.next_obs()[np.arange(len(rollout)) + spans - 1]
        columns = {"actions": rollout.actions, "rewards": returns, "discounts": discounts}
        if self._frames:
            self._frames.put(slots, rollout.obs[kept], next_obs[kept])
        else:
            columns |= {"obs": rollout.obs, "next_obs": next_obs}
        for name, column in columns.items():
            self._rows[name][slots] = column[kept]
        self._written += len(rollout)
        self._tree.set(slots, np.full(len(slots), self.highest))
        self.inserted += len(rollout)

    def draw(self, steps: int, size: int) -> tuple[Ints, TransitionBatch]:
        """Draw `steps` minibatches of `size` rows by priority, and return their keys and data."""
        taken = self.take(stratified(self._rng, steps, size))
        weights = self._prioritization.weights(taken.priorities.reshape(steps, size), self.inserted)
        return taken.keys, taken.as_batch(self._rows.dtype, weights)

    def take(self, fractions: Doubles) -> TakenRows:
        """Return the rows at which the running sum of priorities reaches these fractions of all."""
        slots = self._tree.find(fractions)
        rows = self._allocate((len(slots), self._bytes.shape[1]), np.uint8)
        # With the default mode, NumPy would copy the result once more.
        self._bytes.take(slots, axis=0, out=rows, mode="clip")
        head = self._written % self._capacity
        keys = slots + (self._written - head) - self._capacity * (slots >= head)
        frames = self._frames.take(slots) if self._frames else None
        return TakenRows(keys, self._tree.leaves.take(slots), rows, frames)

    def update(self, keys: Ints, errors: Floats) -> None:
        priorities = self._prioritization.priorities(errors)
        self.highest = max(self.highest, priorities.max())
        self.set_priorities(keys, priorities)

    def set_priorities(self, keys: Ints, priorities: Doubles) -> None:
        held = keys >= self._written - self._capacity
        if not held.all():  # ignore the priorities of rows that have since been overwritten
            keys, priorities = keys[held], priorities[held]
        self._tree.set(keys % self._capacity, priorities)

    @property
    def total_priority(self) -> float:
        return self._tree.total

    @property
    def fill(self) -> float:
        return min(1.0, self._written / self._capacity)

    def state(self) -> dict[str, Array]:
        held = min(self._written, self._capacity)
        return {
            "rows": self._bytes[:held].copy(),
            "priorities": self._tree.leaves[:held].copy(),
            "written": np.array(self._written),
            "highest": np.array(self.highest),
            **(self._frames.state(held) if self._frames else {}),
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        """Load the transitions and priorities from a checkpoint.

        `inserted` stays at zero, because a resumed run's β schedule and ledger count from zero.
        """
        written, rows = int(state["written"]), state["rows"]
        room = self._bytes[: min(written, self._capacity)]
        if rows.shape != room.shape:
            raise BadInput(
                "the checkpoint's replay buffer was saved with a different env or "
                "--replay-capacity. Resume with the original settings."
            )
        if self._frames:
            self._frames.restore(state, len(rows))
        room[:] = rows
        self._tree.set(np.arange(len(rows)), np.array(state["priorities"], np.float64))
        self._written, self.highest = written, float(state["highest"])
