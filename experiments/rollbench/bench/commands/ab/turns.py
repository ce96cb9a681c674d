"""Times BASE and NEW in short alternating slices, so that machine drift affects both equally."""

import time
from collections.abc import Callable, Sequence

from rollbench.bench.harness.schedule import Schedule
from rollbench.results.ab import Effort, Pair

SLICE_SECONDS = 0.005

# The signature of `Side.take`: (the most steps, the episodes after which to stop).
Take = Callable[[int, int | None], tuple[Effort, bool]]


class Turns:
    """Times pairs by running the two versions in turn, for about 5 ms at a time."""

    def __init__(
        self, sides: Sequence[Take], envs: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._sides, self._envs, self._clock = sides, envs, clock
        self._schedule = Schedule([1, 0])
        self._steps = 1  # The number of steps in a slice.

    def warm_up(self) -> None:
        """Double the steps per slice until the slower version's slice takes about 5 ms."""
        for take in self._sides:  # The first step may include compilation.
            take(2, None)
        while True:
            seconds = [take(self._steps, None)[0].seconds for take in self._sides]
            if max(seconds) >= SLICE_SECONDS * 0.7:
                return
            self._steps *= 2

    def pair(self, least_seconds: float, most_seconds: float) -> Pair:
        """Time one pair: run both versions in alternating slices until their episodes end.

        For the first `least_seconds`, both versions take the same steps, so that with equal seeds
        they do the same work. Each then stops at the end of an episode, once it has finished as
        many episodes as it has envs. After `most_seconds`, each stops at its next step that
        produces samples.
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
