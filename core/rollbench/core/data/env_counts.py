"""Sample counts and step times of an actor's env copies, which may step at different speeds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rollbench.core.data.rollout import Ints

_EDGES = np.geomspace(1e-6, 1e4, 481)  # bin edges in seconds; each bin is 5% wider than the last


def binned(seconds: list[float]) -> Ints:
    """Return a histogram of env step times, with logarithmically spaced bins."""
    return np.bincount(np.searchsorted(_EDGES[1:-1], seconds), minlength=len(_EDGES) - 1)


def quantile(counts: Ints, share: float) -> float:
    """Return a quantile of the step times, in seconds, from a histogram that `binned` made."""
    index = int(np.searchsorted(counts.cumsum(), share * counts.sum()))
    return float(np.sqrt(_EDGES[index] * _EDGES[index + 1]))


@dataclass(frozen=True)
class EnvCounts:
    """An actor's sample counts and env step times, totalled since its envs were created.

    The time of a step includes any reset that follows it.
    """

    samples: NDArray[np.int64]  # one count for each env copy
    step_times: Ints  # a histogram from `binned`; its sum is the number of env steps
    seconds: float  # time spent in env steps, summed over the copies
    straggling: float  # seconds that a copy spent waiting for slower copies, on average

    def __sub__(self, earlier: "EnvCounts") -> "EnvCounts":
        return EnvCounts(
            self.samples - earlier.samples,
            self.step_times - earlier.step_times,
            self.seconds - earlier.seconds,
            self.straggling - earlier.straggling,
        )
