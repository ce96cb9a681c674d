"""Keeps on-policy segments after their first update, so that they can be trained on again."""

import numpy as np

from rollbench.core.data.rollout import Ints, Rollout
from rollbench.core.data.spaces import Array, Floats
from rollbench.replay.prioritization import Prioritization

_SEGMENT = np.dtype(
    [("key", "i8"), ("version", "i8"), ("length", "i8"), ("uses", "i8"), ("priority", "f8")]
)


class ReusePool:
    """A pool of already-used episode segments, which are drawn again in proportion to priority.

    The pool holds at most a few batches and is drawn without replacement, so it needs no sum tree.
    """

    def __init__(
        self, max_uses: int, prioritization: Prioritization, rng: np.random.Generator
    ) -> None:
        self.rows = 0
        self._max_uses = max_uses
        self._prioritization = prioritization
        self._rng = rng
        self._rollout: Rollout | None = None
        self._segments = np.empty(0, _SEGMENT)  # sorted by key
        self._keys = self._samples = 0

    def add(self, parts: list[tuple[int, Rollout]]) -> Ints:
        """Add newly drawn (weights version, rollout) pairs, and return a key for each segment."""
        lengths = [rollout.segment_lengths() for _, rollout in parts]
        new = np.ones(sum(map(len, lengths)), _SEGMENT)
        keys = np.arange(self._keys, self._keys + len(new))
        new["key"], new["length"] = keys, np.concatenate(lengths)
        new["version"] = np.repeat([version for version, _ in parts], list(map(len, lengths)))
        # A new segment has the pool's highest priority until the learner reports its errors.
        if len(self._segments):
            new["priority"] = self._segments["priority"].max()
        held = [] if self._rollout is None else [self._rollout]
        self._rollout = Rollout.join(held + [rollout for _, rollout in parts])
        self._segments = np.concatenate([self._segments, new])
        self._keys += len(new)
        self._samples += len(self._rollout) - self.rows
        self.rows = len(self._rollout)
        return keys

    def draw(self, rows: int) -> tuple[Rollout, Ints, Floats]:
        """Draw exactly `rows` rows by priority.

        Returns the rows, the keys of their segments, and an importance weight for each row.
        """
        assert self._rollout is not None
        segments = self._segments
        # Sorting by exponential noise ÷ priority samples in proportion to priority, without
        # replacement (Efraimidis and Spirakis 2006).
        order = np.argsort(self._rng.exponential(size=len(segments)) / segments["priority"])
        chosen = order[: np.searchsorted(segments["length"][order].cumsum(), rows) + 1]
        segments["uses"][chosen] += 1
        rollout = self._rollout.segments(chosen)
        if len(rollout) > rows:
            rollout, _ = rollout.split(rows)
        weights = self._prioritization.weights(segments["priority"][chosen], self._samples)
        return rollout, segments["key"][chosen], np.repeat(weights, rollout.segment_lengths())

    def update(self, keys: Ints, errors: Array) -> None:
        """Set segments' priorities from their errors, skipping any that have left the pool."""
        _, here, given = np.intersect1d(self._segments["key"], keys, return_indices=True)
        self._segments["priority"][here] = self._prioritization.priorities(errors)[given]

    def clear(self) -> None:
        self._rollout, self._segments, self.rows = None, self._segments[:0], 0

    def retire(self, oldest_version: int) -> None:
        """Remove segments that have reached their use limit or predate `oldest_version`."""
        if self._rollout is not None:
            segments = self._segments
            alive = (segments["uses"] < self._max_uses) & (segments["version"] >= oldest_version)
            self._rollout = self._rollout.segments(np.flatnonzero(alive))
            self._segments = segments[alive]
            self.rows = len(self._rollout)
