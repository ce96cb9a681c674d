"""Ends env code that hangs in this process, and shows where it stuck."""

import faulthandler
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from types import TracebackType
from typing import Self

from rollbench.core.errors import Hung, users_frames

IMPORT_SECONDS = 30  # for loading an env's modules

_SIGNAL = signal.SIGVTALRM  # SIGALRM is often taken
_LOOKS_PER_TIMEOUT = 4
_LONGEST_PAUSE = 1.0


def building_seconds(step_timeout: float, envs: int) -> float:
    """The time allowed for making and resetting this many envs."""
    return step_timeout * envs + IMPORT_SECONDS


class _Overdue(BaseException):
    """Not an `Exception`, which the env's own code might swallow."""


@dataclass
class _Span:
    seconds: float
    complaint: str
    progress: Callable[[], object]
    seen: object = None
    still: float = 0.0  # counted in looks, so that time spent suspended is no hang


class Watchdog:
    """Within its `with` block, a span that overruns raises `Hung`. Healthy code gets no signal.

    Only the main thread can be interrupted, and only once it returns to Python. With
    `exit_on_hang`, the process is ended when that fails.
    """

    def __init__(self, step_timeout: float, exit_on_hang: bool = False) -> None:
        self._timeout, self._expendable = step_timeout, exit_on_hang
        self._span: _Span | None = None
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._look, daemon=True)

    def building(self, envs: int) -> AbstractContextManager[None]:
        seconds = building_seconds(self._timeout, envs)
        complaint = f"making and resetting {envs} env{'s' * (envs > 1)} took over {seconds:g} s"
        return self._watching(_Span(seconds, complaint, lambda: None))

    def stepping(self, progress: Callable[[], object]) -> AbstractContextManager[None]:
        """`progress` is read from another thread, and must change with every env step."""
        complaint = f"no step finished in {self._timeout:g} s"
        return self._watching(_Span(self._timeout, complaint, progress))

    def close(self, close: Callable[[], object], envs: int) -> None:
        seconds = self._timeout * envs
        with self._watching(_Span(seconds, f"closing envs took over {seconds:g} s", lambda: None)):
            close()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handler = signal.signal(_SIGNAL, self._interrupt)
            self._thread.start()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._thread.is_alive():
            self._stopped.set()
            self._thread.join()
            signal.signal(_SIGNAL, self._handler or signal.SIG_DFL)
        if isinstance(error, _Overdue):
            frames = traceback.format_tb(users_frames(error))[:-1]  # the last is `_interrupt`
            message = f"{error}; raise --step-timeout if that is normal\n{''.join(frames)}"
            raise Hung(message.rstrip()) from None

    @contextmanager
    def _watching(self, span: _Span) -> Iterator[None]:
        with self._lock:
            self._span = span
            self._postpone_exit()
        try:
            yield
        finally:
            with self._lock:
                self._span = None
                self._postpone_exit()

    def _look(self) -> None:
        pause = min(self._timeout / _LOOKS_PER_TIMEOUT, _LONGEST_PAUSE)
        while not self._stopped.wait(pause):
            with self._lock:
                if (span := self._span) is None:
                    continue
                if (now := span.progress()) != span.seen:
                    span.seen, span.still = now, 0.0
                    self._postpone_exit()
                else:
                    span.still += pause
                if span.still > span.seconds:
                    signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)

    def _interrupt(self, *_: object) -> None:
        if (span := self._span) and span.still > span.seconds:
            raise _Overdue(span.complaint)

    def _postpone_exit(self) -> None:
        """This timer needs no GIL."""
        if self._expendable and self._span:
            faulthandler.dump_traceback_later(min(2 * self._span.seconds + 5, 10**8), exit=True)
        elif self._expendable:
            faulthandler.cancel_dump_traceback_later()
