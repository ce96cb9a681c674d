"""Turns an env call that never returns into an error, with a traceback of where it stuck."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def watchdog(seconds: float) -> Iterator[Callable[[], object]]:
    """Yields the function that starts the count again. Only the main thread can be watched."""
    if threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return

    def ring(*_: object) -> None:
        raise TimeoutError(f"no answer within --step-timeout {seconds:g}")

    handler, timer = signal.signal(signal.SIGALRM, ring), signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        yield lambda: signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
