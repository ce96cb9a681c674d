"""The arithmetic of proportional prioritization (Schaul et al., 2016), for both algorithms."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rollbench.core.errors import RunFailed
from rollbench.core.spaces import Array, Floats

_FLOOR = 1e-6  # an item whose error was zero can still be drawn


@dataclass(frozen=True)
class Prioritization:
    alpha: float = 0.6
    beta: float = 0.4
    anneal_samples: int = 1_000_000  # β reaches 1 after this many

    def after(self, samples: int) -> "Prioritization":
        """The rest of the schedule, for a table that starts counting from zero again."""
        left = max(1, self.anneal_samples - samples)
        return replace(self, beta=self._beta(samples), anneal_samples=left)

    def priorities(self, errors: Array) -> NDArray[np.float64]:
        """(|error| + ε)^α, to which the chance of a draw is proportional."""
        floored: NDArray[np.float64] = np.abs(errors, dtype=np.float64) + _FLOOR
        if not np.isfinite(floored.sum()):
            raise RunFailed("a priority is NaN or infinite: training has diverged")
        return floored**self.alpha

    def weights(self, priorities: NDArray[np.float64], samples: int) -> Floats:
        """Importance weights (N·P)^−β over the largest of them along the last axis."""
        relative = priorities.min(axis=-1, keepdims=True) / priorities
        weights: Floats = relative.astype(np.float32) ** np.float32(self._beta(samples))
        return weights

    def _beta(self, samples: int) -> float:
        return self.beta + (1 - self.beta) * min(1.0, samples / self.anneal_samples)
