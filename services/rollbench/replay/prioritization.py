"""The arithmetic of proportional prioritization (Schaul et al., 2016), for both algorithms."""

import math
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
        floored: Floats = np.abs(errors, dtype=np.float32)
        floored += _FLOOR
        if not math.isfinite(floored.max(initial=0)):
            raise RunFailed("a priority is NaN or infinite: training has diverged")
        return _power(floored, self.alpha).astype(np.float64)

    def weights(self, priorities: NDArray[np.float64], samples: int) -> Floats:
        """Importance weights (N·P)^−β over the largest of them along the last axis."""
        relative = priorities.min(axis=-1, keepdims=True) / priorities
        return _power(relative.astype(np.float32), self._beta(samples))

    def _beta(self, samples: int) -> float:
        return self.beta + (1 - self.beta) * min(1.0, samples / self.anneal_samples)


def _power(values: Floats, exponent: float) -> Floats:
    """In place. NumPy vectorizes log and exp on more processors than it does `**`."""
    np.log(values, out=values)
    values *= exponent
    return np.exp(values, out=values)
