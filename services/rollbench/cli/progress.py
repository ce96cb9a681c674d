"""Shows the `rollbench` logger's records on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rollbench.report.text import printable

_QUIET_SECONDS = 5  # outside a terminal, a status line is printed only after this much silence
_ERASE_LINE = "\r\x1b[K"


class _Display(logging.Handler):
    """A log handler that prints INFO and above as lines, and DEBUG records as a status line.

    On a terminal, each status line overwrites the last.
    """

    def __init__(self) -> None:
        super().__init__()
        self._terminal = sys.stderr.isatty()
        self._shown = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        text, event = printable(record.getMessage()), record.levelno > logging.DEBUG
        if self._terminal:
            write(_ERASE_LINE + (text + "\n" if event else text[:79]))
        elif event or record.created - self._shown > _QUIET_SECONDS:
            self._shown = record.created
            write(text + "\n")

    def clear(self) -> None:
        if self._terminal:
            write(_ERASE_LINE)


def write(text: str) -> None:
    """Write to standard error, ignoring failures so that a closed terminal cannot end a run."""
    with suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()


@contextmanager
def shown() -> Iterator[logging.Logger]:
    """Show the `rollbench` logger's records on standard error inside the context."""
    logger, display = logging.getLogger("rollbench"), _Display()
    before = logger.level, logger.propagate
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    logger.addHandler(display)
    try:
        yield logger
    finally:
        display.clear()
        logger.removeHandler(display)
        logger.setLevel(before[0])
        logger.propagate = before[1]
