"""Detects an env that paces itself by the wall clock, as a real-time simulator does.

If BASE and NEW took turns, such an env would do its waiting during the other version's turn, and
would seem twice as fast. So would an env whose child process computes the next step ahead.
"""

import random
import time
from collections.abc import Callable
from statistics import median

_LEAST_REST = 0.002
_QUICKER = 0.8
# A round adds 1 to the score if the step after a pause was faster than usual, and otherwise
# subtracts 2. The test ends when the score reaches either bound.
_PACED_SCORE, _UNPACED_SCORE, _MOST_ROUNDS = 7, -3, 30


def catch_up_seconds(idle: float) -> float:
    """Return the seconds of warm-up in which a real-time env can catch up with its schedule.

    `idle` is the number of seconds since the env was created.
    """
    return min(0.2 + 2 * idle, 3.0)


def paces_itself(
    step: Callable[[], float],
    idle: float,
    rest: Callable[[float], None] = time.sleep,
    clock: Callable[[], float] = time.monotonic,
) -> bool:
    """Return whether an env paces itself by the clock: its step is faster after a pause.

    `step` takes one step and returns its duration in seconds. `idle` is the number of seconds since
    the env was created.
    """

    def steady(seconds: float, least_steps: int) -> float:
        times: list[float] = []
        end = clock() + seconds
        while len(times) < least_steps or clock() < end:
            times.append(step())
        return median(times[len(times) // 2 :])

    usual, score, rounds = steady(catch_up_seconds(idle), 3), 0, 0
    # Rounds of a fixed length could synchronize with the env's episodes.
    lengths = random.Random(0)
    while _UNPACED_SCORE < score < _PACED_SCORE and rounds < _MOST_ROUNDS:
        rest(pause := max(usual, _LEAST_REST))
        rested, usual = step(), steady(5 * pause, lengths.randint(3, 5))
        score, rounds = score + (1 if rested < _QUICKER * usual else -2), rounds + 1
    return score >= _PACED_SCORE
