"""Interrupts code that hangs in this process, and measures how long the process was stalled."""

import signal
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, Self

from rollbench.core.errors import Hung
from rollbench.core.linux.scheduler import thread_cpu_seconds
from rollbench.core.process.pulse import PERIOD, Pulse, waiting_clock

IMPORT_SECONDS = 30  # This much extra time is allowed for importing an env's modules.

_SIGNAL = signal.SIGVTALRM  # Envs and test runners often use SIGALRM themselves.
_IDLE_UPDATE_TIMEOUTS = 10  # A learner update may be idle for this many step timeouts.
_INTERRUPT_SECONDS = 1.0  # Hung code is interrupted again at this interval.

Activity = Literal["building", "stepping", "updating", "closing"]


def building_seconds(step_timeout: float, envs: int) -> float:
    """Return the timeout, in seconds, for creating and resetting `envs` envs."""
    return step_timeout * envs + IMPORT_SECONDS


class _Overdue(KeyboardInterrupt):
    """The exception that the watchdog raises inside hung code to interrupt it.

    It derives from `KeyboardInterrupt` because an env might catch an ordinary `Exception`, and
    because no other exception interrupts Ray's blocking calls.
    """


@dataclass
class WatchedBlock:
    """A `with` block that raises `Hung` if the value of `progress()` is unchanged for `seconds`."""

    watchdog: "Watchdog"
    activity: Activity
    seconds: float
    complaint: str  # The error message begins with this text.
    progress: Callable[[], object] = lambda: None
    last_progress: object = None
    idle_seconds: float = 0.0  # Stalls are left out, so that a stall is not taken for a hang.
    hang: str | None = None  # This holds the error message once the block has timed out.
    outer: "WatchedBlock | None" = None

    @property
    def long(self) -> bool:
        """Whether a single call in this block may hold the GIL for the whole of the timeout."""
        return self.activity in ("building", "closing")

    def __enter__(self) -> None:
        self.outer, self.watchdog.span = self.watchdog.span, self
        if self.long:
            self.watchdog.announce()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.watchdog.span = self.outer
        if self.outer:
            self.outer.idle_seconds = 0.0
        if self.long and error is None:
            self.watchdog.announce()
        if self.hang and isinstance(error, KeyboardInterrupt):
            raise Hung(self.hang) from None


class Watchdog:
    """A context manager whose background thread detects hangs and stalls in the calling thread.

        with Watchdog(step_timeout=60) as watchdog, watchdog.building(envs=4):
            make_envs()  # This raises `Hung` if it takes too long.

    Code is sent a signal only after it has timed out. Only the main thread can be interrupted,
    and only when it returns from native code to Python. If the interrupt fails, the attribute
    `hang` still describes what is stuck, so that another process can kill this one.
    """

    def __init__(self, step_timeout: float, announce: Callable[[], None] = lambda: None) -> None:
        """Create a watchdog that calls `announce` before and after each `long` block."""
        self.announce = announce
        self.span: WatchedBlock | None = None  # This is the innermost active block.
        self.stalled = 0.0  # This total of seconds is final once the watchdog has exited.
        self.hang: str | None = None
        self.hung_in: Activity | None = None  # This is the activity of the first hang.
        self._timeout = step_timeout
        self._watched = threading.get_ident()
        self._running = threading.Event()
        self._stopped = threading.Lock()  # Waiting for a lock costs less than for an event.
        self._stopped.acquire()
        self._thread = threading.Thread(target=self._poll, daemon=True)

    def building(self, envs: int) -> WatchedBlock:
        """Return a block that times out if creating and resetting `envs` envs takes too long."""
        seconds = building_seconds(self._timeout, envs)
        complaint = f"making and resetting {envs} env{'s' * (envs > 1)} took over {seconds:g} s"
        return WatchedBlock(self, "building", seconds, complaint)

    def stepping(self, progress: Callable[[], object], unit: str = "step") -> WatchedBlock:
        """Return a block that times out if one env step takes longer than the step timeout.

        The value of `progress()` must change with every step. Another thread reads it.
        """
        complaint = f"no {unit} finished in {self._timeout:g} s"
        return WatchedBlock(self, "stepping", self._timeout, complaint, progress)

    def updating(self) -> WatchedBlock:
        """Return a block that times out if a learner update stops using the CPU.

        An update that keeps computing may take any amount of time.
        """
        seconds = _IDLE_UPDATE_TIMEOUTS * self._timeout
        complaint = f"a learner update did not finish, and used no CPU time for {seconds:g} s"
        return WatchedBlock(self, "updating", seconds, complaint, self._cpu_seconds)

    def loading(self) -> WatchedBlock:
        """Return a block that times out if building the learner stops using the CPU.

        Compilation may take any amount of time, and imports may hold the GIL.
        """
        seconds = building_seconds(self._timeout, 1)
        complaint = f"building the learner did not finish, and used no CPU time for {seconds:g} s"
        return WatchedBlock(self, "building", seconds, complaint, self._cpu_seconds)

    def close(self, close: Callable[[], object], envs: int) -> None:
        """Call `close`, and raise `Hung` if it takes longer than one step timeout per env."""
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
        self._stopped.release()
        self._thread.join()
        if self._interrupts:
            signal.signal(_SIGNAL, self._handler or signal.SIG_DFL)
        if isinstance(error, _Overdue):  # The interrupt arrived just as its block was ending.
            raise Hung(self.hang) from None

    def _poll(self) -> None:
        with waiting_clock() as waiting:
            self._watch(Pulse(waiting))

    def _watch(self, pulse: Pulse) -> None:
        last = False
        self._running.set()
        while not last:
            last = self._stopped.acquire(timeout=PERIOD)
            ran, stalled = pulse.tick()
            self.stalled += stalled
            if (span := self.span) is None:
                continue
            if (now := span.progress()) != span.last_progress:
                span.last_progress, span.idle_seconds = now, 0.0
            else:
                span.idle_seconds += ran
            if span.idle_seconds > span.seconds:
                span.idle_seconds -= _INTERRUPT_SECONDS
                self.hung_in = self.hung_in or span.activity
                self.hang = span.hang = span.hang or self._describe(span)
                if self._interrupts:
                    signal.pthread_kill(self._watched, _SIGNAL)

    def _describe(self, span: WatchedBlock) -> str:
        """Return the error message for a hang, with the traceback of the user's stuck code."""
        users_frames = takewhile(
            lambda each: not each[0].f_globals.get("__name__", "").startswith("rollbench."),
            traceback.walk_stack(sys._current_frames()[self._watched]),
        )
        frames = "".join(reversed(traceback.StackSummary.extract(users_frames).format()))
        return f"{span.complaint}; raise --step-timeout if that is normal\n{frames}".rstrip()

    def _interrupt(self, *_: object) -> None:
        if self.span and self.span.hang:
            raise _Overdue

    def _cpu_seconds(self) -> float:
        return thread_cpu_seconds(self._watched)
