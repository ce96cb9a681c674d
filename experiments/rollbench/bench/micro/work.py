"""Something to time, and the loop that times it."""

import time
from array import array
from collections import defaultdict

from rollbench.core.errors import RunFailed
from rollbench.core.metrics.timers import Clock
from rollbench.core.process.watchdog import Watchdog
from rollbench.results.micro import CaseRepeat, Facts
from rollbench.runtime.stalls import refuse_stalls, undisturbed
from rollbench.runtime.window import LEAST_UPDATES, WARM_UP_UPDATES

_WARM_UP_SHARE = 0.1  # of a window


class TimedWork:
    """Built once, and then measured in one window after another."""

    def __init__(self) -> None:
        self.durations = array("d")  # of every timed call so far
        self.facts = Facts()
        self.warnings: list[str] = []

    def window(self, seconds: float) -> CaseRepeat:
        raise NotImplementedError

    def watched_window(self, seconds: float, step_timeout: float) -> CaseRepeat:
        """A window that holds no stall. Raises `Hung` for work that stands still."""
        return self.window(seconds)

    def redoing(self, error: RunFailed) -> None:
        self.warnings.append(f"A window was redone: {error.summary}")


class Calls(TimedWork):
    """Work done by one call after another. The clock runs only inside `call`."""

    clock: Clock = staticmethod(time.perf_counter)
    warm_up_calls = WARM_UP_UPDATES
    least_calls = LEAST_UPDATES

    def __init__(self) -> None:
        super().__init__()
        self.parts: dict[str, float] = defaultdict(float)  # a call may add its stages' seconds
        self.apart = 0.0  # a call may set this to seconds of its own that must not count
        self._calls_begun = 0

    def call(self) -> object:
        """Returns only when the work is finished, on whatever device."""
        raise NotImplementedError

    def count(self) -> float:
        """The items that the last call handled. It may also get ready for the next."""
        raise NotImplementedError

    def window(self, seconds: float) -> CaseRepeat:
        # Every window warms up, since the other cases have had the caches in between.
        warm_up, _ = self._repeat(_WARM_UP_SHARE * seconds, self.warm_up_calls)
        if self.facts.first_call_seconds is None:
            self.facts.first_call_seconds = warm_up[0]
        self.parts.clear()
        durations, items = self._repeat(seconds, self.least_calls)
        self.durations += durations
        timed = sum(durations)
        return CaseRepeat(
            seconds=timed,
            calls=len(durations),
            items=items,
            per_second=items / timed,
            parts=dict(self.parts),
        )

    def watched_window(self, seconds: float, step_timeout: float) -> CaseRepeat:
        return undisturbed(lambda: self.attempt(seconds, step_timeout), 0, self.redoing)

    def attempt(self, seconds: float, step_timeout: float) -> CaseRepeat:
        """One window. Raises `Stalled`, and keeps nothing of it, if it holds a stall."""
        timed = len(self.durations)
        with Watchdog(step_timeout) as watchdog, watchdog.stepping(self.progress, "call or step"):
            window = self.window(seconds)
        durations, self.durations = self.durations, self.durations[:timed]
        refuse_stalls({"the process": watchdog.stalled}, window.seconds)
        self.durations = durations
        return window

    def progress(self) -> object:
        """Changes as the work goes on. Another thread reads it."""
        return self._calls_begun

    def _repeat(self, seconds: float, least: int) -> tuple["array[float]", float]:
        clock, call = self.clock, self.call
        durations, items = array("d"), 0.0
        ended = clock()
        deadline = ended + seconds
        while ended < deadline or len(durations) < least:
            self.apart = 0.0
            self._calls_begun += 1
            began = clock()
            call()
            ended = clock()
            durations.append(ended - began - self.apart)
            items += self.count()
        return durations, items
