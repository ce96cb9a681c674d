"""A sampling profiler of the main thread, which finds the user functions whose cost changed.

cProfile is not used because it makes code with many calls several times slower. The noise in that
extra time would hide a change of a few per cent elsewhere.
"""

import random
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import PurePath
from types import FrameType

from rollbench.bench.commands.ab.thread_clock import ClockReading

# The range of seconds between samples. The period is random so that it cannot synchronize with the
# env's steps.
_PERIOD = 2e-4, 6e-4


class Sampler:
    """A profiler that attributes each sampled interval to the user's innermost running function.

    A function's time thus includes its library calls and its waits, but not time spent waiting for
    a core. Names omit the line number and the folder, which can differ between two versions.
    """

    def __init__(self, is_yours: Callable[[str], bool]) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._is_yours = cache(is_yours)
        self._random = random.Random(0)
        self._running = False

    @contextmanager
    def running(self) -> Iterator[None]:
        signal.signal(signal.SIGALRM, self._sample)
        signal.siginterrupt(signal.SIGALRM, False)
        self._running = True
        self._arm()
        try:
            yield
        finally:
            self._running = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _arm(self) -> None:
        self._mark = ClockReading.now()
        signal.setitimer(signal.ITIMER_REAL, self._random.uniform(*_PERIOD))

    def _sample(self, number: int, frame: FrameType | None) -> None:
        if not self._running:
            return
        spent = ClockReading.now().own_seconds_since(self._mark)
        while frame and not self._is_yours(frame.f_code.co_filename):
            frame = frame.f_back
        if frame:
            code = frame.f_code
            # Count a comprehension or lambda as part of the function that contains it.
            name = code.co_qualname.partition(".<locals>.<")[0]
            self.seconds[f"{name} ({PurePath(code.co_filename).name})"] += spent
        self._arm()
