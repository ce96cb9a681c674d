"""Samples in bulk: the arrays that actors hand off."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np
from numpy.typing import NDArray

from rollbench.core.data.spaces import Array, Floats

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]

STATES = "states"
"""The extra column of a recurrent policy's state before each step, until `in_sequences`."""
BEGINS = "begins"
"""The extra column that is true on a sequence's first row."""


@dataclass(frozen=True)
class Rollout:
    """Real steps only, as segments laid end to end.

    A segment is consecutive steps of one episode of one environment, and `last` marks its final
    row. The observation after row `i` is `obs[i + 1]`, except after a `last` row, where it is
    the next entry of `last_obs`. So an observation is stored once, and no transition crosses a
    reset. A segment that ends without `terminated` was cut (by a time limit or by the rollout's
    end), and its value is bootstrapped from `last_obs`.

    A recurrent policy's segments are divided into sequences, each with the state that it began
    in. The rows after a cut can be trained on only if the cut is between two sequences.
    """

    obs: Array  # [n, *shape], in the environment's dtype, or packed as bytes
    actions: Array  # int64 [n, choices], or float32 [n, size]
    rewards: Floats  # [n]
    terminated: Bools  # [n], true only on `last` rows
    last: Bools  # [n], always true on the final row
    last_obs: Array  # [last.sum(), *shape]
    extras: dict[str, Array] = field(default_factory=dict)  # [n, ...] each, from the policy
    states: Floats | None = None  # [sequences, size]

    def __len__(self) -> int:
        return len(self.rewards)

    def next_obs(self) -> Array:
        following = np.empty_like(self.obs)
        following[:-1] = self.obs[1:]
        following[self.last] = self.last_obs
        return following

    def split(self, rows: int) -> tuple["Rollout", "Rollout"]:
        """The first `rows` rows and the rest, for 0 < rows < len. A segment may be cut in two."""
        ended = int(np.count_nonzero(self.last[:rows]))
        last, last_obs = self.last[:rows], self.last_obs[:ended]
        if not last[-1]:
            last = np.append(last[:-1], True)
            last_obs = np.concatenate([last_obs, self.obs[rows : rows + 1]])
        head = self._rows(slice(rows), last, last_obs)
        return head, self._rows(slice(rows, None), self.last[rows:], self.last_obs[ended:])

    def in_sequences(self, longest: int) -> "Rollout":
        """With the state of only each sequence's first row."""
        lengths, extras = self.segment_lengths(), dict(self.extras)
        ages = np.arange(len(self)) - np.repeat(lengths.cumsum() - lengths, lengths)
        extras[BEGINS] = begins = ages % longest == 0
        return replace(self, states=extras.pop(STATES)[begins], extras=extras)

    def whole_sequences(self, rows: int) -> int:
        """The most rows, up to `rows` < len, after which it may be cut."""
        if self.states is None:
            return rows
        return int(np.flatnonzero(self.extras[BEGINS][: rows + 1])[-1])

    def segment_lengths(self) -> Ints:
        return np.diff(np.flatnonzero(self.last), prepend=-1)

    def segments(self, which: Ints) -> "Rollout":
        """A copy of the chosen segments, in the order given."""
        lengths = self.segment_lengths()
        shifts = np.cumsum(lengths)[which] - np.cumsum(lengths[which])
        rows = np.arange(lengths[which].sum()) + np.repeat(shifts, lengths[which])
        return self._rows(rows, self.last[rows], self.last_obs[which])

    @staticmethod
    def join(parts: Sequence["Rollout"]) -> "Rollout":
        """A copy of the parts, end to end."""
        names = [each.name for each in fields(Rollout) if each.name != "extras"]
        names = [name for name in names if getattr(parts[0], name) is not None]
        extras = {name: np.concatenate([p.extras[name] for p in parts]) for name in parts[0].extras}
        columns = {name: np.concatenate([getattr(p, name) for p in parts]) for name in names}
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
