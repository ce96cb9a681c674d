"""Watches this process: ends code that hangs, and adds up the time for which it was stalled."""

import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, Self

from rollbench.core.errors import Hung
from rollbench.core.process.pulse import PERIOD, Pulse

IMPORT_SECONDS = 30  # for loading an env's modules

_SIGNAL = signal.SIGVTALRM  # SIGALRM is often taken
_IDLE_UPDATE = 10  # times the step timeout
_INTERRUPT_SECONDS = 1.0  # between two tries

Activity = Literal["building", "stepping", "updating", "closing"]


def building_seconds(step_timeout: float, envs: int) -> float:
    """The time allowed for making and resetting this many envs."""
    return step_timeout * envs + IMPORT_SECONDS


class _Overdue(KeyboardInterrupt):
    """An env's own code might swallow an `Exception`, and Ray's waits yield to nothing else."""


@dataclass
class WatchedBlock:
    """A `with` block that raises `Hung` once `progress` has stood still for `seconds`."""

    watchdog: "Watchdog"
    activity: Activity
    seconds: float
    complaint: str
    progress: Callable[[], object] = lambda: None
    seen: object = None
    still: float = 0.0  # only while the process ran, so that a stall is no hang
    hang: str | None = None
    outer: "WatchedBlock | None" = None

    @property
    def long(self) -> bool:
        """Whether one call may take all of its time, and keep the GIL meanwhile."""
        return self.activity in ("building", "closing")

    def __enter__(self) -> None:
        self.outer, self.watchdog.span = self.watchdog.span, self
        if self.long:
            self.watchdog.announce()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.watchdog.span = self.outer
        if self.outer:
            self.outer.still = 0.0
        if self.long and error is None:
            self.watchdog.announce()
        if self.hang and isinstance(error, KeyboardInterrupt):
            raise Hung(self.hang) from None


class Watchdog:
    """Runs a thread within its `with` block. Healthy code gets no signal.

    Only the main thread can be interrupted, and only once it returns to Python. Where that fails,
    `hang` says what is stuck, for another process to act on.
    """

    def __init__(self, step_timeout: float, announce: Callable[[], None] = lambda: None) -> None:
        """`announce` is called as a `long` span begins and ends."""
        self.announce = announce
        self.span: WatchedBlock | None = None
        self.stalled = 0.0  # seconds; complete once the block has ended
        self.hang: str | None = None
        self.hung_in: Activity | None = None  # the first time
        self._timeout = step_timeout
        self._watched = threading.get_ident()
        self._running, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._look, daemon=True)

    def building(self, envs: int) -> WatchedBlock:
        seconds = building_seconds(self._timeout, envs)
        complaint = f"making and resetting {envs} env{'s' * (envs > 1)} took over {seconds:g} s"
        return WatchedBlock(self, "building", seconds, complaint)

    def stepping(self, progress: Callable[[], object], unit: str = "step") -> WatchedBlock:
        """`progress` is read from another thread, and must change with every env step."""
        complaint = f"no {unit} finished in {self._timeout:g} s"
        return WatchedBlock(self, "stepping", self._timeout, complaint, progress)

    def updating(self) -> WatchedBlock:
        """An update may take any time, so long as it computes."""
        seconds = _IDLE_UPDATE * self._timeout
        complaint = f"an update neither finished nor computed for {seconds:g} s"
        return WatchedBlock(self, "updating", seconds, complaint, self._cpu_seconds)

    def loading(self) -> WatchedBlock:
        """Building a learner, which may compile for any time, and keep the GIL while it imports."""
        seconds = building_seconds(self._timeout, 1)
        complaint = f"building the learner neither finished nor computed for {seconds:g} s"
        return WatchedBlock(self, "building", seconds, complaint, self._cpu_seconds)

    def close(self, close: Callable[[], object], envs: int) -> None:
        seconds = self._timeout * envs
        with WatchedBlock(self, "closing", seconds, f"closing envs took over {seconds:g} s"):
            close()

    def __enter__(self) -> Self:
        self._interrupts = threading.current_thread() is threading.main_thread()
        if self._interrupts:
            self._handler = signal.signal(_SIGNAL, self._interrupt)
        self._thread.start()
        self._running.wait()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._stopped.set()
        self._thread.join()
        if self._interrupts:
            signal.signal(_SIGNAL, self._handler or signal.SIG_DFL)
        if isinstance(error, _Overdue):  # it came just as its span ended
            raise Hung(self.hang) from None

    def _look(self) -> None:
        pulse, last = Pulse(), False
        self._running.set()
        while not last:
            last = self._stopped.wait(PERIOD)
            ran, stalled = pulse.tick()
            self.stalled += stalled
            if (span := self.span) is None:
                continue
            if (now := span.progress()) != span.seen:
                span.seen, span.still = now, 0.0
            else:
                span.still += ran
            if span.still > span.seconds:
                span.still -= _INTERRUPT_SECONDS
                self.hung_in = self.hung_in or span.activity
                self.hang = span.hang = span.hang or self._describe(span)
                if self._interrupts:
                    signal.pthread_kill(self._watched, _SIGNAL)

    def _describe(self, span: WatchedBlock) -> str:
        """With the frames below our own."""
        theirs = takewhile(
            lambda each: not each[0].f_globals.get("__name__", "").startswith("rollbench."),
            traceback.walk_stack(sys._current_frames()[self._watched]),
        )
        frames = "".join(reversed(traceback.StackSummary.extract(theirs).format()))
        return f"{span.complaint}; raise --step-timeout if that is normal\n{frames}".rstrip()

    def _interrupt(self, *_: object) -> None:
        if self.span and self.span.hang:
            raise _Overdue

    def _cpu_seconds(self) -> float:
        if not hasattr(time, "pthread_getcpuclockid"):
            return time.process_time()
        return time.clock_gettime(time.pthread_getcpuclockid(self._watched))
