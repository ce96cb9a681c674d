"""Shows the `rollbench` logger's records on standard error."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rollbench.report.text import printable

_QUIET_SECONDS = 5  # outside a terminal, a status line is printed only after this much silence
_LONGEST_SILENCE = 7  # after this many seconds, the latest step is shown again with its duration
_ERASE_LINE = "\r\x1b[K"


class _Display(logging.Handler):
    """A log handler that prints INFO and above as lines, and DEBUG records as a status line.

    On a terminal, each status line overwrites the last.
    """

    def __init__(self) -> None:
        super().__init__()
        self._terminal = sys.stderr.isatty()
        self._shown = 0.0
        self._latest: logging.LogRecord | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self._latest = record
        self._show(printable(record.getMessage()), event=record.levelno > logging.DEBUG)

    def break_silences(self, stop: threading.Event) -> None:
        """Show that the command is still at work whenever it has long been silent, until `stop`."""
        while not stop.wait(1):
            if (latest := self._latest) and time.time() - self._shown > _LONGEST_SILENCE:
                step = printable(latest.getMessage())[:100]
                self._show(f"Still working, {time.time() - latest.created:.0f} s after: {step}")

    def _show(self, text: str, event: bool = False) -> None:
        if self._terminal:
            write(_ERASE_LINE + (text + "\n" if event else text[:79]))
        elif event or time.time() - self._shown > _QUIET_SECONDS:
            write(text + "\n")
        else:
            return
        self._shown = time.time()

    def clear(self) -> None:
        if self._terminal:
            write(_ERASE_LINE)


def write(text: str) -> None:
    """Write to standard error, ignoring failures so that a closed terminal cannot end a run."""
    with suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()


@contextmanager
def shown(may_idle: bool = False) -> Iterator[logging.Logger]:
    """Show the `rollbench` logger's records on standard error inside the context.

    Unless the command `may_idle`, as a server does, it is never silent for long.
    """
    logger, display = logging.getLogger("rollbench"), _Display()
    before = logger.level, logger.propagate
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    logger.addHandler(display)
    stop = threading.Event()
    if not may_idle:
        threading.Thread(target=display.break_silences, args=(stop,), daemon=True).start()
    try:
        yield logger
    finally:
        stop.set()
        display.clear()
        logger.removeHandler(display)
        logger.setLevel(before[0])
        logger.propagate = before[1]
