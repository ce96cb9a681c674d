"""Segments that have been trained on and may be drawn again, by priority."""

import numpy as np

from rollbench.core.data.rollout import Ints, Rollout
from rollbench.core.data.spaces import Array, Floats
from rollbench.replay.prioritization import Prioritization

_SEGMENT = np.dtype(
    [("key", "i8"), ("version", "i8"), ("length", "i8"), ("uses", "i8"), ("priority", "f8")]
)


class ReusePool:
    """It holds a few batches at most and is drawn without replacement, so it needs no sum tree."""

    def __init__(
        self, max_uses: int, prioritization: Prioritization, rng: np.random.Generator
    ) -> None:
        self.rows = 0
        self._max_uses = max_uses
        self._prioritization = prioritization
        self._rng = rng
        self._rollout: Rollout | None = None
        self._segments = np.empty(0, _SEGMENT)  # in rising order of key
        self._keys = self._samples = 0

    def add(self, parts: list[tuple[int, Rollout]]) -> Ints:
        """Take (version, rollout) pairs in their first use, and return their segments' keys."""
        lengths = [rollout.segment_lengths() for _, rollout in parts]
        new = np.ones(sum(map(len, lengths)), _SEGMENT)
        keys = np.arange(self._keys, self._keys + len(new))
        new["key"], new["length"] = keys, np.concatenate(lengths)
        new["version"] = np.repeat([version for version, _ in parts], list(map(len, lengths)))
        # Until its own priority comes back, a segment is as likely as the best of the others.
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
        """Exactly `rows` rows, their segments' keys, and an importance weight for each row."""
        assert self._rollout is not None
        segments = self._segments
        # Sorting by exponential ÷ priority is drawing in proportion, without replacement.
        order = np.argsort(self._rng.exponential(size=len(segments)) / segments["priority"])
        chosen = order[: np.searchsorted(segments["length"][order].cumsum(), rows) + 1]
        segments["uses"][chosen] += 1
        rollout = self._rollout.segments(chosen)
        if len(rollout) > rows:
            rollout, _ = rollout.split(rows)
        weights = self._prioritization.weights(segments["priority"][chosen], self._samples)
        return rollout, segments["key"][chosen], np.repeat(weights, rollout.segment_lengths())

    def update(self, keys: Ints, errors: Array) -> None:
        """Set the priorities of those segments that are still here."""
        _, here, given = np.intersect1d(self._segments["key"], keys, return_indices=True)
        self._segments["priority"][here] = self._prioritization.priorities(errors)[given]

    def retire(self, oldest_version: int) -> None:
        if self._rollout is not None:
            segments = self._segments
            alive = (segments["uses"] < self._max_uses) & (segments["version"] >= oldest_version)
            self._rollout = self._rollout.segments(np.flatnonzero(alive))
            self._segments = segments[alive]
            self.rows = len(self._rollout)
