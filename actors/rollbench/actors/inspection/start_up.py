"""Tells the pauses that an env makes once, as when it compiles, from those that keep coming."""

import numpy as np
from numpy.typing import NDArray

from rollbench.core.data.rollout import Ints

MOST_PAUSES = 3
"""An env may compile at its first step, at its first episode's end and at the step after that."""

_LEAST_SECONDS = 0.25
_TIMES_USUAL = 20
_QUIET_STRETCH = 10  # times the steps up to the last pause
_QUIET_EPISODES = 3


def long_pauses(seconds: NDArray[np.float64]) -> Ints:
    """The steps that took far longer than the usual one. Each step's time includes any reset."""
    return np.flatnonzero(seconds > max(_LEAST_SECONDS, _TIMES_USUAL * float(np.median(seconds))))


def are_start_up(pauses: Ints, steps: int, ends: Ints) -> bool:
    """Whether the env has gone on for long enough since these pauses to show that they are over.

    `ends` are the steps that ended an episode.
    """
    if not 0 < len(pauses) <= MOST_PAUSES:
        return False
    last = int(pauses[-1])
    if len(ends) > _QUIET_EPISODES and last <= ends[0] + 1:
        return True
    return steps >= _QUIET_STRETCH * (last + 1)
