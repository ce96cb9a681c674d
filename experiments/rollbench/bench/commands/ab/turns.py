"""Has the two sides take turns, in slices so short that the machine's drift falls on both."""

import time
from collections.abc import Callable, Sequence

from rollbench.bench.harness.schedule import Schedule
from rollbench.results.ab import Effort, Pair

SLICE_SECONDS = 0.005

# `Side.take`: up to so many steps, or until so many episodes have ended.
Take = Callable[[int, int | None], tuple[Effort, bool]]


class Turns:
    def __init__(
        self, sides: Sequence[Take], envs: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._sides, self._envs, self._clock = sides, envs, clock
        self._schedule = Schedule([1, 0])
        self._steps = 1  # in a slice

    def warm_up(self) -> None:
        """Size the slices for the slower side."""
        for take in self._sides:  # a first step may compile
            take(2, None)
        while True:
            seconds = [take(self._steps, None)[0].seconds for take in self._sides]
            if max(seconds) >= SLICE_SECONDS * 0.7:
                return
            self._steps *= 2

    def pair(self, least_seconds: float, most_seconds: float) -> Pair:
        """Goes on until as many episodes have ended as there are envs, and stops with one.

        Both sides take the same number of slices first, so that with the same seeds they stay on
        the same steps. After `most_seconds`, it stops at the next step that gives samples.
        """
        efforts, done, began = [Effort(), Effort()], [False, False], self._clock()
        while not all(done):
            elapsed = self._clock() - began
            cut = elapsed >= most_seconds
            for side in self._schedule.next_pass():
                if not done[side]:
                    left = 0 if cut else max(1, self._envs - efforts[side].episodes)
                    wanted = left if elapsed >= least_seconds else None
                    effort, done[side] = self._sides[side](self._steps, wanted)
                    efforts[side] += effort
        return Pair(base=efforts[0], new=efforts[1], whole=not cut)
