"""The arithmetic of proportional prioritization (Schaul et al., 2016), for every table."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rollbench.core.data.spaces import Array, Floats
from rollbench.core.errors import RunFailed
from rollbench.core.options.learning import LearningOptions

_FLOOR = 1e-6  # an item whose error was zero can still be drawn


@dataclass(frozen=True)
class Prioritization:
    alpha: float = 0.6
    beta: float = 0.4
    anneal_samples: int = 1_000_000  # β reaches 1 after this many

    @classmethod
    def of(cls, options: LearningOptions, resumed_at: int) -> "Prioritization":
        """The rest of the schedule, for a table that counts its own samples from zero."""
        whole = cls(options.priority_alpha, options.priority_beta, options.max_steps)
        return cls(whole.alpha, whole._beta(resumed_at), max(1, options.max_steps - resumed_at))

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
