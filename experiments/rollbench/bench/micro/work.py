"""The base classes for the work that a micro-benchmark times, and the timing loop."""

import time
from array import array
from collections import defaultdict

from rollbench.core.errors import RunFailed
from rollbench.core.metrics.timers import Clock
from rollbench.core.process.watchdog import Watchdog
from rollbench.results.micro import CaseRepeat, Facts
from rollbench.runtime.stalls import refuse_stalls, undisturbed
from rollbench.runtime.window import LEAST_UPDATES, WARM_UP_UPDATES

_WARM_UP_SHARE = 0.1  # the warm-up lasts this share of a window's length


class TimedWork:
    """A piece of work that is built once, and then timed in one window after another."""

    def __init__(self) -> None:
        self.durations = array("d")  # the seconds of every timed call so far
        self.facts = Facts()
        self.warnings: list[str] = []

    def window(self, seconds: float) -> CaseRepeat:
        """Run the work for about `seconds`, and return how much was done in how much time."""
        raise NotImplementedError

    def watched_window(self, seconds: float, step_timeout: float) -> CaseRepeat:
        """Time one window, retrying if the process was paused. Raises `Hung` if the work hangs."""
        return self.window(seconds)

    def note_retry(self, error: RunFailed) -> None:
        self.warnings.append(f"A window was redone: {error.summary}")


class Calls(TimedWork):
    """Work that is timed by repeating `call`. Only the time inside `call` is counted."""

    clock: Clock = staticmethod(time.perf_counter)
    warm_up_calls = WARM_UP_UPDATES
    least_calls = LEAST_UPDATES

    def __init__(self) -> None:
        super().__init__()
        self.parts: dict[str, float] = defaultdict(float)  # a call may add its time by stage here
        self.excluded_seconds = 0.0  # a call may set this to time that should not be counted
        self._calls_begun = 0

    def call(self) -> object:
        """Do one unit of the work. Do not return until it has finished, even on a GPU."""
        raise NotImplementedError

    def count(self) -> float:
        """Return the number of items that the last call handled.

        This method is not timed, so it may also prepare the next call.
        """
        raise NotImplementedError

    def window(self, seconds: float) -> CaseRepeat:
        # Every window warms up again, because other cases have used the CPU caches since.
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
        return undisturbed(lambda: self.attempt(seconds, step_timeout), 0, self.note_retry)

    def attempt(self, seconds: float, step_timeout: float) -> CaseRepeat:
        """Time one window. If the process was paused during it, discard it and raise `Stalled`."""
        timed = len(self.durations)
        with Watchdog(step_timeout) as watchdog, watchdog.stepping(self.progress, "call or step"):
            window = self.window(seconds)
        durations, self.durations = self.durations, self.durations[:timed]
        refuse_stalls({"the process": watchdog.stalled}, window.seconds)
        self.durations = durations
        return window

    def progress(self) -> object:
        """Return a value that changes while the work advances. The watchdog's thread polls it."""
        return self._calls_begun

    def _repeat(self, seconds: float, least: int) -> tuple["array[float]", float]:
        clock, call = self.clock, self.call
        durations, items = array("d"), 0.0
        ended = clock()
        deadline = ended + seconds
        while ended < deadline or len(durations) < least:
            self.excluded_seconds = 0.0
            self._calls_begun += 1
            began = clock()
            call()
            ended = clock()
            durations.append(ended - began - self.excluded_seconds)
            items += self.count()
        return durations, items
