"""Gives a failed write to standard output its own error, and so its own exit status."""

import io
import os
import sys
from typing import Any


class CannotPrint(Exception):
    """A write to standard output failed.

    This is not an OSError, because click and rich turn a broken pipe into exit status 1, which
    would look like a failed run or a regression.
    """


class _Raw(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit fails again
            raise CannotPrint(f"cannot write to standard output: {error.strerror}") from None


def guard() -> None:
    """Replace `sys.stdout` with a stream that raises `CannotPrint` when a write fails."""
    if sys.stdout is None:  # descriptor 1 is closed, and the next opened file would get it
        os.dup2(os.open(os.devnull, os.O_RDONLY), 1)
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(_Raw(1, "w", closefd=False)),
        encoding=getattr(sys.stdout, "encoding", None),
        errors="replace",  # not every locale can write × and →
        line_buffering=True,
    )
