"""Detects an env that paces itself by the wall clock, as a real-time simulator does.

Such an env uses the other side's turn as its own waiting time, and would seem twice as fast. So
does one whose child process computes the next step ahead.
"""

import random
import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

_SETTLE_SECONDS = 0.2  # The env gets this long to make up for the time since its reset.
_LEAST_REST = 0.002
_QUICKER = 0.8
# A round adds 1 to the score if the step after a rest was quicker, and takes 2 off otherwise.
_PACED_SCORE, _UNPACED_SCORE, _MOST_ROUNDS = 7, -3, 30


class StepTiming(NamedTuple):
    seconds: float  # For one step of every env, when they are stepped without a break.
    paced: bool


def time_steps(step: Callable[[], float], rest: Callable[[float], None] = time.sleep) -> StepTiming:
    """Find out whether a step is quicker after a rest. `step` returns the seconds that it took."""

    def steady(seconds: float, least_steps: int) -> float:
        times, total = [], 0.0
        while len(times) < least_steps or total < seconds:
            times.append(step())
            total += times[-1]
        return median(times[len(times) // 2 :])

    usual, score, rounds = steady(_SETTLE_SECONDS, 3), 0, 0
    lengths = random.Random(0)  # Rounds of one length could fall in step with the env's episodes.
    while _UNPACED_SCORE < score < _PACED_SCORE and rounds < _MOST_ROUNDS:
        rest(pause := max(usual, _LEAST_REST))
        rested, usual = step(), steady(4 * pause, lengths.randint(3, 5))
        score, rounds = score + (1 if rested < _QUICKER * usual else -2), rounds + 1
    return StepTiming(usual, score >= _PACED_SCORE)
