"""What an actor's env copies have each done, where they may differ."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rollbench.core.data.rollout import Ints

_EDGES = np.geomspace(1e-6, 1e4, 481)  # of the bins of step times: each 5% wider than the last


def binned(seconds: list[float]) -> Ints:
    return np.bincount(np.searchsorted(_EDGES[1:-1], seconds), minlength=len(_EDGES) - 1)


def quantile(counts: Ints, share: float) -> float:
    """Of the step times that `binned` counted."""
    index = int(np.searchsorted(counts.cumsum(), share * counts.sum()))
    return float(np.sqrt(_EDGES[index] * _EDGES[index + 1]))


@dataclass(frozen=True)
class EnvCounts:
    """Totals since the envs were made. A step's time includes any reset after it."""

    samples: NDArray[np.int64]  # of each copy
    step_times: Ints  # `binned`, so its sum is the number of env steps
    seconds: float  # in those steps, summed over the copies
    straggling: float  # seconds for which the mean copy was ready, and waited for slower ones

    def __sub__(self, earlier: "EnvCounts") -> "EnvCounts":
        return EnvCounts(
            self.samples - earlier.samples,
            self.step_times - earlier.step_times,
            self.seconds - earlier.seconds,
            self.straggling - earlier.straggling,
        )
