"""Runs both sides at the same time, for an env that cannot take turns (see `pacing.py`)."""

import time
from collections.abc import Sequence

from rollbench.bench.commands.ab.pacing import catch_up_seconds
from rollbench.bench.commands.ab.remote import Remote
from rollbench.results.ab import Pair


class Together:
    """Stands in for `Turns`. Each side always has its next request waiting, so it never rests."""

    def __init__(self, sides: Sequence[Remote], idle: float) -> None:
        self._sides, self._idle = sides, idle
        self._deadline = 0.0
        self._longest = 0.0  # That a side takes to give samples.

    def warm_up(self) -> None:
        """The envs make up for the time that they have stood still since their reset."""
        for deadline in (time.monotonic() + catch_up_seconds(self._idle), 0.0):
            for side in self._sides:
                side.send("run_until", deadline)
            self._longest = max(side.receive().seconds for side in self._sides)

    def pair(self, least_seconds: float, most_seconds: float) -> Pair:
        """A pair ends by the clock and not with an episode, so `most_seconds` has no effect."""
        while self._sides[0].pending < 2:
            length = max(least_seconds, 2 * self._longest)
            self._deadline = max(self._deadline, time.monotonic()) + length
            for side in self._sides:
                side.send("run_until", self._deadline)
        base, new = (side.receive() for side in self._sides)
        return Pair(base=base, new=new, whole=False)
