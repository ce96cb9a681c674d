"""A ring of transitions that are drawn by priority."""

from typing import Any

import numpy as np

from rollbench.core.batches import TransitionBatch
from rollbench.core.rollout import Ints, Rollout
from rollbench.core.spaces import Floats, Spaces
from rollbench.replay.prioritization import Prioritization


def row_dtype(spaces: Spaces) -> np.dtype[Any]:
    """One transition as one packed row, so that drawing it is one copy from one place."""
    obs = (spaces.observations.dtype, spaces.observations.shape)
    columns = [("obs", *obs), ("next_obs", *obs), ("actions", "f4", (spaces.actions.size,))]
    return np.dtype([*columns, ("rewards", "f4"), ("terminated", "f4")], align=True)


class Transitions:
    """A transition's key is the number of inserts before it, and its slot is key % capacity."""

    def __init__(
        self,
        spaces: Spaces,
        capacity: int,
        prioritization: Prioritization,
        rng: np.random.Generator,
    ) -> None:
        from rollbench.replay.sum_tree import SumTree  # loads numba, which planning does not need

        self.inserted = 0
        self.late_updates = 0  # priorities that came back after their row was overwritten
        self._capacity = capacity
        self._prioritization = prioritization
        self._rng = rng
        self._tree = SumTree(capacity)
        self._highest = 1.0  # a new row's priority, so that it is soon drawn
        self._rows = np.empty(capacity, row_dtype(spaces))
        self._bytes = self._rows.view(np.uint8).reshape(capacity, -1)

    def insert(self, rollout: Rollout) -> None:
        kept = slice(-self._capacity, None)
        slots = np.arange(self.inserted, self.inserted + len(rollout))[kept] % self._capacity
        self._rows["next_obs"][slots] = rollout.next_obs()[kept]
        for column in ("obs", "actions", "rewards", "terminated"):
            self._rows[column][slots] = getattr(rollout, column)[kept]
        self._tree.set(slots, np.full(len(slots), self._highest))
        self.inserted += len(rollout)

    def draw(self, steps: int, size: int) -> tuple[Ints, TransitionBatch]:
        """`steps` batches, each with one row from every `size`th of the total priority."""
        fractions = (self._rng.random((steps, size)) + np.arange(size)) / size
        slots = self._tree.find(fractions.ravel())
        priorities = self._tree.leaves.take(slots).reshape(steps, size)
        rows = self._bytes.take(slots, axis=0).view(self._rows.dtype).reshape(steps, size)
        batch = TransitionBatch(
            rows["obs"],
            rows["actions"],
            rows["rewards"],
            rows["next_obs"],
            rows["terminated"],
            self._prioritization.weights(priorities, self.inserted),
        )
        head = self.inserted % self._capacity
        return slots + (self.inserted - head) - self._capacity * (slots >= head), batch

    def update(self, keys: Ints, errors: Floats) -> None:
        priorities = self._prioritization.priorities(errors)
        self._highest = max(self._highest, priorities.max())
        held = keys >= self.inserted - self._capacity
        if late := len(keys) - int(np.count_nonzero(held)):
            self.late_updates += late
            keys, priorities = keys[held], priorities[held]
        self._tree.set(keys % self._capacity, priorities)
