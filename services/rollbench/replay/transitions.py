"""A ring of transitions that are drawn by priority."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollbench.core.batches import TransitionBatch
from rollbench.core.errors import BadInput
from rollbench.core.rollout import Ints, Rollout
from rollbench.core.spaces import Array, Floats, Spaces
from rollbench.replay.n_step import n_step
from rollbench.replay.prioritization import Prioritization

_WORTH_STORING_ONCE = 64  # bytes


def stores_once(spaces: Spaces) -> bool:
    """Whether a row leaves out its next observation, as images and other wide rows of bytes do."""
    observations = spaces.observations
    return observations.dtype == "uint8" and observations.nbytes >= _WORTH_STORING_ONCE


def row_dtype(spaces: Spaces) -> np.dtype[Any]:
    """One transition as one packed row, so that drawing it is one copy from one place."""
    obs, choices = (spaces.observations.dtype, spaces.observations.shape), spaces.actions.counts
    following = ("spans", "i4") if stores_once(spaces) else ("next_obs", *obs)
    actions = ("i4", (len(choices),)) if choices else ("f4", (spaces.actions.size,))
    columns: list[Any] = [("obs", *obs), following, ("actions", *actions)]
    return np.dtype([*columns, ("rewards", "f4"), ("discounts", "f4")], align=True)


class Transitions:
    """A row's key is the number of rows written before it, and its slot is key % capacity.

    Where observations are stored once, the next one is `spans` slots on, and a segment's last
    takes a row that is never drawn. Memory is then fixed, and the count of transitions is not.
    """

    def __init__(
        self,
        spaces: Spaces,
        capacity: int,
        prioritization: Prioritization,
        rng: np.random.Generator,
        gamma: float = 0.99,
        steps: int = 1,
    ) -> None:
        from rollbench.replay.sum_tree import SumTree  # loads numba, which planning does not need

        self.inserted = 0
        self.late_updates = 0  # priorities that came back after their row was overwritten
        self._written = 0
        self._once = stores_once(spaces)
        self._capacity = capacity = max(capacity, 1 + self._once)
        self._prioritization = prioritization
        self._rng = rng
        self._gamma, self._steps = gamma, steps
        self._tree = SumTree(capacity)
        self._highest = 1.0  # a new row's priority, so that it is soon drawn
        self._rows = np.empty(capacity, row_dtype(spaces))
        self._bytes = self._rows.view(np.uint8).reshape(capacity, -1)

    def insert(self, rollout: Rollout) -> None:
        returns, discounts, spans = n_step(rollout, self._steps, self._gamma)
        if self._once:
            slots, kept = self._make_room_with_ends(rollout)
            following = {"spans": spans}
        else:
            kept = slice(-self._capacity, None)
            slots = np.arange(self._written, self._written + len(rollout))[kept] % self._capacity
            following = {"next_obs": rollout.next_obs()[np.arange(len(rollout)) + spans - 1]}
            self._written += len(rollout)
        columns = {
            "obs": rollout.obs,
            "actions": rollout.actions,
            "rewards": returns,
            "discounts": discounts,
        }
        for name, column in (columns | following).items():
            self._rows[name][slots] = column[kept]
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
            self._following(slots.reshape(steps, size) + rows["spans"])
            if self._once
            else rows["next_obs"],
            rows["discounts"],
            self._prioritization.weights(priorities, self.inserted),
        )
        head = self._written % self._capacity
        return slots + (self._written - head) - self._capacity * (slots >= head), batch

    def update(self, keys: Ints, errors: Floats) -> None:
        priorities = self._prioritization.priorities(errors)
        self._highest = max(self._highest, priorities.max())
        held = keys >= self._written - self._capacity
        if late := len(keys) - int(np.count_nonzero(held)):
            self.late_updates += late
            keys, priorities = keys[held], priorities[held]
        self._tree.set(keys % self._capacity, priorities)

    @property
    def fill(self) -> float:
        return min(1.0, self._written / self._capacity)

    def state(self) -> dict[str, Array]:
        held = min(self._written, self._capacity)
        return {
            "rows": self._bytes[:held].copy(),
            "priorities": self._tree.leaves[:held].copy(),
            "written": np.array(self._written),
            "highest": np.array(self._highest),
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        """`inserted` stays at zero, since a resumed run's schedule and ledger start there."""
        written, rows = int(state["written"]), state["rows"]
        room = self._bytes[: min(written, self._capacity)]
        if rows.shape != room.shape:
            raise BadInput("the checkpoint's table is of another env or --replay-capacity")
        room[:] = rows
        self._tree.set(np.arange(len(rows)), np.array(state["priorities"], np.float64))
        self._written, self._highest = written, float(state["highest"])

    def _make_room_with_ends(self, rollout: Rollout) -> tuple[Ints, slice]:
        """Write each segment's last observation. Returns the slots of the rows that will fit."""
        keys = self._written + np.arange(len(rollout)) + np.cumsum(rollout.last) - rollout.last
        ends = keys[rollout.last] + 1
        self._written = int(ends[-1]) + 1
        oldest = self._written - self._capacity
        kept, kept_ends = (slice(np.searchsorted(each, oldest), None) for each in (keys, ends))
        end_slots = ends[kept_ends] % self._capacity
        self._rows["obs"][end_slots] = rollout.last_obs[kept_ends]
        self._tree.set(end_slots, np.zeros(len(end_slots)))
        return keys[kept] % self._capacity, kept

    def _following(self, slots: Ints) -> Array:
        obs: Array = self._rows["obs"][slots % self._capacity]
        return obs
