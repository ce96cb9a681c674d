"""Detects an env that paces itself by the wall clock, as a real-time simulator does.

Such an env uses the other side's turn as its own waiting time, and would seem twice as fast. So
does one whose child process computes the next step ahead.
"""

import random
import time
from collections.abc import Callable
from statistics import median

_LEAST_REST = 0.002
_QUICKER = 0.8
# A round adds 1 to the score if the step after a rest was quicker, and takes 2 off otherwise.
_PACED_SCORE, _UNPACED_SCORE, _MOST_ROUNDS = 7, -3, 30


def catch_up_seconds(idle: float) -> float:
    """Return how long an env gets to make up for the `idle` seconds since it was made."""
    return min(0.2 + 2 * idle, 3.0)


def paces_itself(
    step: Callable[[], float],
    idle: float,
    rest: Callable[[float], None] = time.sleep,
    clock: Callable[[], float] = time.monotonic,
) -> bool:
    """Find out whether a step is quicker after a rest. `step` returns the seconds that it took."""

    def steady(seconds: float, least_steps: int) -> float:
        times: list[float] = []
        end = clock() + seconds
        while len(times) < least_steps or clock() < end:
            times.append(step())
        return median(times[len(times) // 2 :])

    usual, score, rounds = steady(catch_up_seconds(idle), 3), 0, 0
    lengths = random.Random(0)  # Rounds of one length could fall in step with the env's episodes.
    while _UNPACED_SCORE < score < _PACED_SCORE and rounds < _MOST_ROUNDS:
        rest(pause := max(usual, _LEAST_REST))
        rested, usual = step(), steady(5 * pause, lengths.randint(3, 5))
        score, rounds = score + (1 if rested < _QUICKER * usual else -2), rounds + 1
    return score >= _PACED_SCORE
