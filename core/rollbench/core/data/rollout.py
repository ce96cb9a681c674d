"""The rollout: the flat arrays in which an actor sends its samples to the replay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rollbench.core.data.spaces import Array, Floats

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Allocate = Callable[[tuple[int, ...], Any], Array]
"""Returns an array of a shape and dtype, as `np.empty` does, but perhaps in shared memory."""

STATES = "states"
"""The key in `Rollout.extras` of a recurrent policy's hidden state before each step.

`Rollout.in_sequences` removes this column, and keeps only the first state of each sequence.
"""
VERSIONS = "versions"
"""The key in `Rollout.extras` of the version of the weights that chose each action.

Only central inference, which may change to newer weights during a rollout, records this column.
"""
BEGINS = "begins"
"""The key in `Rollout.extras` of the column that is true on the first row of each sequence."""


@dataclass(frozen=True)
class Rollout:
    """A run of env steps, one per row, stored as segments laid end to end.

    A segment is consecutive steps of one episode of one env, and `last` marks its final row. The
    observation after row `i` is `obs[i + 1]`, except after a `last` row, where it is the next entry
    of `last_obs`. So each observation is stored once, and no transition crosses a reset. A segment
    that ends without `terminated` was truncated, by a time limit or by the end of the rollout, and
    its value is bootstrapped from `last_obs`. Steps in which a vector env only resets are not
    stored.

    For a recurrent policy, segments are divided into sequences, and `states` holds the hidden state
    at the start of each. Such a rollout may be split only between two sequences.
    """

    obs: Array  # [n, *shape], in the env's dtype, packed as bytes, or cut into frames
    actions: Array  # int64 [n, choices], or float32 [n, size]
    rewards: Floats  # [n]
    terminated: Bools  # [n], true only on `last` rows
    last: Bools  # [n], always true on the final row
    last_obs: Array  # [last.sum(), *shape]
    extras: dict[str, Array] = field(default_factory=dict)  # [n, ...] each, from the policy
    states: Floats | None = None  # [sequences, size]

    def __len__(self) -> int:
        return len(self.rewards)

    def lags(self, now: int, version: int) -> tuple[int, int]:
        """Return the sum and the maximum of the rows' policy lags at version `now`.

        `version` is the oldest version of the weights that can have acted in this rollout.
        """
        if (versions := self.extras.get(VERSIONS)) is None:
            return (now - version) * len(self), now - version
        lags = now - np.maximum(versions, version)
        return int(lags.sum()), int(lags.max())

    def next_obs(self) -> Array:
        following = np.empty_like(self.obs)
        following[:-1] = self.obs[1:]
        following[self.last] = self.last_obs
        return following

    def split(self, rows: int) -> tuple["Rollout", "Rollout"]:
        """Return the first `rows` rows and the remaining rows as two rollouts.

        `rows` must be above 0 and below the length. A segment that spans the split becomes two.
        """
        ended = int(np.count_nonzero(self.last[:rows]))
        last, last_obs = self.last[:rows], self.last_obs[:ended]
        if not last[-1]:
            last = np.append(last[:-1], True)
            last_obs = np.concatenate([last_obs, self.obs[rows : rows + 1]])
        head = self._rows(slice(rows), last, last_obs)
        return head, self._rows(slice(rows, None), self.last[rows:], self.last_obs[ended:])

    def in_sequences(self, longest: int) -> "Rollout":
        """Divide each segment into sequences of at most `longest` rows, for a recurrent policy.

        The result keeps the hidden state of only the first row of each sequence.
        """
        lengths, extras = self.segment_lengths(), dict(self.extras)
        ages = np.arange(len(self)) - np.repeat(lengths.cumsum() - lengths, lengths)
        extras[BEGINS] = begins = ages % longest == 0
        return replace(self, states=extras.pop(STATES)[begins], extras=extras)

    def whole_sequences(self, rows: int) -> int:
        """Round `rows` down to a point where the rollout can be split without cutting a sequence.

        `rows` must be less than the rollout's length.
        """
        if self.states is None:
            return rows
        return int(np.flatnonzero(self.extras[BEGINS][: rows + 1])[-1])

    def segment_lengths(self) -> Ints:
        return np.diff(np.flatnonzero(self.last), prepend=-1)

    def segments(self, which: Ints) -> "Rollout":
        """Return a new rollout of the segments with the given indices, in that order."""
        lengths = self.segment_lengths()
        shifts = np.cumsum(lengths)[which] - np.cumsum(lengths[which])
        rows = np.arange(lengths[which].sum()) + np.repeat(shifts, lengths[which])
        return self._rows(rows, self.last[rows], self.last_obs[which])

    @staticmethod
    def join(parts: Sequence["Rollout"], allocate: Allocate = np.empty) -> "Rollout":
        """Concatenate rollouts into a new one, copying their arrays."""

        def joined(arrays: list[Array]) -> Array:
            shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
            return np.concatenate(arrays, out=allocate(shape, arrays[0].dtype))

        names = [each.name for each in fields(Rollout) if each.name != "extras"]
        names = [name for name in names if getattr(parts[0], name) is not None]
        extras = {name: joined([p.extras[name] for p in parts]) for name in parts[0].extras}
        columns = {name: joined([getattr(p, name) for p in parts]) for name in names}
        return Rollout(**columns, extras=extras)

    def _rows(self, rows: slice | Ints, last: Bools, last_obs: Array) -> "Rollout":
        states = self.states
        if states is not None:
            begins = self.extras[BEGINS]
            states = states[(begins.cumsum() - 1)[rows][begins[rows]]]
        return Rollout(
            self.obs[rows],
            self.actions[rows],
            self.rewards[rows],
            self.terminated[rows],
            last,
            last_obs,
            {name: column[rows] for name, column in self.extras.items()},
            states,
        )
