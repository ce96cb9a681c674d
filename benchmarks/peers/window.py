"""Time a training loop's steady state, from one update boundary to a later one."""

import time
from collections import Counter
from collections.abc import Callable, Mapping

from torch.optim import Optimizer

_WARM_UP_BOUNDARIES = 2


class Window:
    """Times a peer's training loop over a whole number of updates.

    Timing starts at the second update boundary after the first gradient step, and ends at the first
    boundary at least `seconds` later. `read` returns the library's lifetime counters, which include
    "samples" and "gradient_steps". It is never called while the clock runs.
    """

    def __init__(self, seconds: float, read: Callable[[], Mapping[str, int]]) -> None:
        self.closed = False
        self.seconds = 0.0
        self.counts: Counter[str] = Counter()
        self._least_seconds = seconds
        self._read = read
        self._warm_boundaries = 0
        self._opened_at: float | None = None
        self._opening_counts: Mapping[str, int] = {}

    def boundary(self) -> None:
        """Mark a boundary between updates, when all collected samples have been trained on."""
        if self._opened_at is None:
            self._opening_counts = self._read()
            self._warm_boundaries += self._opening_counts["gradient_steps"] > 0
            if self._warm_boundaries == _WARM_UP_BOUNDARIES:
                self._opened_at = time.perf_counter()
        elif not self.closed:
            self.seconds = time.perf_counter() - self._opened_at
            if self.seconds >= self._least_seconds:
                self.counts.update(self._read())
                self.counts.subtract(self._opening_counts)
                self.closed = True

    def figures(self) -> dict[str, object]:
        return {
            "samples_per_second": self.counts["samples"] / self.seconds,
            "seconds": self.seconds,
            "counts": dict(self.counts),
        }


def steps_taken(adam: Optimizer) -> int:
    """Return the Adam optimiser's own count of its gradient steps."""
    return max((int(state["step"]) for state in adam.state.values()), default=0)
