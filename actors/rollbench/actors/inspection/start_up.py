"""Distinguishes an env's one-time pauses, such as JIT compilation, from recurring pauses."""

import numpy as np
from numpy.typing import NDArray

from rollbench.core.data.rollout import Ints

MOST_PAUSES = 3
"""The most pauses that can count as start-up.

An env may compile at its first step, at the end of its first episode, and at the step after that.
"""

_LEAST_SECONDS = 0.25
_TIMES_USUAL = 20
_QUIET_FACTOR = 10  # the env must run this many times longer than it took to reach its last pause
_QUIET_EPISODES = 3


def long_pauses(seconds: NDArray[np.float64]) -> Ints:
    """Return the indexes of the steps that took far longer than the median step.

    `seconds` holds each step's duration, including any reset that followed it.
    """
    return np.flatnonzero(seconds > max(_LEAST_SECONDS, _TIMES_USUAL * float(np.median(seconds))))


def are_start_up(pauses: Ints, steps: int, ends: Ints) -> bool:
    """Return whether the env has run long enough since these pauses to treat them as one-time.

    `pauses` and `ends` are the indexes of the steps that paused and that ended an episode. `steps`
    is the total number of steps.
    """
    if not 0 < len(pauses) <= MOST_PAUSES:
        return False
    last = int(pauses[-1])
    if len(ends) > _QUIET_EPISODES and last <= ends[0] + 1:
        return True
    return steps >= _QUIET_FACTOR * (last + 1)
