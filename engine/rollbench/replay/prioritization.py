"""Priorities and importance weights for proportional prioritized replay (Schaul et al. 2016)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rollbench.core.data.spaces import Array, Floats
from rollbench.core.errors import RunFailed
from rollbench.core.options.learning import LearningOptions

Doubles = NDArray[np.float64]

_FLOOR = 1e-6  # ε, which lets a row with zero error still be drawn


def stratified(rng: np.random.Generator, steps: int, size: int) -> Doubles:
    """Draw the fractions of the total priority at which `steps` minibatches take their rows.

    The total is divided into `size` equal ranges, and each minibatch takes one row from each range.
    """
    return ((rng.random((steps, size)) + np.arange(size)) / size).ravel()


@dataclass(frozen=True)
class Prioritization:
    alpha: float = 0.6
    beta: float = 0.4
    anneal_samples: int = 1_000_000  # β rises linearly to 1 over this number of samples

    @classmethod
    def of(cls, options: LearningOptions, resumed_at: int) -> "Prioritization":
        """Build the prioritization for a run that starts or resumes at `resumed_at` samples.

        A resumed table counts samples from zero, so β starts where its schedule had reached.
        """
        whole = cls(options.priority_alpha, options.priority_beta, options.max_steps)
        return cls(whole.alpha, whole._beta(resumed_at), max(1, options.max_steps - resumed_at))

    def priorities(self, errors: Array) -> Doubles:
        """Return the priorities (|error| + ε)^α. Rows are drawn in proportion to them."""
        floored: Floats = np.abs(errors, dtype=np.float32)
        floored += _FLOOR
        if not math.isfinite(floored.max(initial=0)):
            raise RunFailed(
                "training diverged: a replay priority is NaN or infinite. Check the env for huge "
                "observations or rewards, or lower --learning-rate."
            )
        return _power(floored, self.alpha).astype(np.float64)

    def weights(self, priorities: Doubles, samples: int) -> Floats:
        """Return the importance weights (N·P)^−β, divided by their maximum along the last axis.

        P is a row's probability of being drawn, and N is the number of rows in the buffer.
        """
        relative = priorities.min(axis=-1, keepdims=True) / priorities
        return _power(relative.astype(np.float32), self._beta(samples))

    def _beta(self, samples: int) -> float:
        return self.beta + (1 - self.beta) * min(1.0, samples / self.anneal_samples)


def _power(values: Floats, exponent: float) -> Floats:
    """Raise `values` to a power in place, as exp(exponent · log(values)).

    NumPy vectorizes log and exp on more processors than it vectorizes `**`.
    """
    np.log(values, out=values)
    values *= exponent
    return np.exp(values, out=values)
