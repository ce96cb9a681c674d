"""Times BASE and NEW at the same time, for an env that paces itself by the wall clock.

Such an env cannot be timed in turns. `pacing.py` explains why.
"""

import time
from collections.abc import Sequence

from rollbench.bench.commands.ab.pacing import catch_up_seconds
from rollbench.bench.commands.ab.remote import Remote
from rollbench.results.ab import Pair


class ConcurrentPairs:
    """Times the old and the new version of the user's code at once, instead of alternately.

    It has the same interface as `Turns`, which alternates them.
    Each version always has its next request queued, so its env never idles.
    """

    def __init__(self, sides: Sequence[Remote], idle: float) -> None:
        self._sides, self._idle = sides, idle
        self._deadline = 0.0
        self._longest = 0.0  # The longest time, in seconds, that a side needs to produce samples.

    def warm_up(self) -> None:
        """Step both versions' real-time envs until they have caught up with their schedules."""
        for deadline in (time.monotonic() + catch_up_seconds(self._idle), 0.0):
            for side in self._sides:
                side.send("run_until", deadline)
            self._longest = max(side.receive().seconds for side in self._sides)

    def pair(self, least_seconds: float, most_seconds: float) -> Pair:
        """Time both versions over the same interval, which lasts at least `least_seconds`.

        The pair ends at a deadline and not with an episode, so `most_seconds` has no effect.
        """
        while self._sides[0].pending < 2:
            length = max(least_seconds, 2 * self._longest)
            self._deadline = max(self._deadline, time.monotonic()) + length
            for side in self._sides:
                side.send("run_until", self._deadline)
        base, new = (side.receive() for side in self._sides)
        return Pair(base=base, new=new, whole=False)
