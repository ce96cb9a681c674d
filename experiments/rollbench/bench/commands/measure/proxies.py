"""Finds the envs that serve another env from a different thread or process.

The workers of a `SubprocVecEnv` are an example, and so is a simulator behind a socket. Their steps
reach the trainer through the env in front, which is counted instead.
"""

import numpy as np

from rollbench.bench.commands.measure.counts import Stream
from rollbench.bench.commands.measure.inside.layout import BEGAN, ENDED, ENVS, IS_STEP, LIBRARY

_LEAST_CALLS = 3
_MOST_STEPS_FOR_A_SAMPLE = 32  # Frame skipping explains at most this many inner steps per step.


class ProxyFinder:
    """Detects envs that step only on behalf of another env, by comparing the times of their calls.

    Only recent calls are recorded, so each finding is kept until newer calls contradict it.
    """

    def __init__(self) -> None:
        self._serves: dict[tuple[str, str], bool] = {}

    def served(self, streams: list[Stream]) -> set[str]:
        """Return the keys of the streams whose env steps only on behalf of another env."""
        for front in (each for each in streams if each.origin == LIBRARY):
            for back in streams:
                # Workers that run the same code are peers, however their calls overlap.
                is_peer = back.thread == front.thread or back.places == front.places
                if not is_peer and (answer := _serves(back, front)) is not None:
                    self._serves[back.key, front.key] = answer
        return {back for (back, _), serves in self._serves.items() if serves}


def _serves(back: Stream, front: Stream) -> bool | None:
    """Return whether every step of the env `back` happened during a call of the env `front`.

    Returns None if too few of their recorded calls overlap in time to decide.
    """
    calls = front.calls
    if len(calls) < _LEAST_CALLS:
        return None
    steps = back.calls[back.calls[:, IS_STEP] > 0]
    steps = steps[(steps[:, BEGAN] >= calls[0, BEGAN]) & (steps[:, BEGAN] <= calls[-1, ENDED])]
    during = np.searchsorted(calls[:, BEGAN], steps[:, BEGAN], side="right") - 1
    if (steps[:, ENDED] > calls[during, ENDED]).any():
        return False
    if (used := len(np.unique(during))) < _LEAST_CALLS:
        return None
    return bool(len(steps) <= used * front.totals[ENVS] * _MOST_STEPS_FOR_A_SAMPLE)
