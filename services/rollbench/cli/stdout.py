"""Standard output whose failure cannot be taken for another error, or for a regression."""

import io
import os
import sys
from typing import Any


class CannotPrint(Exception):
    """Not an OSError: click and rich answer a broken pipe with exit status 1."""


class _Raw(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries again as it exits
            raise CannotPrint(f"cannot write to standard output: {error.strerror}") from None


def guard() -> None:
    """From now on, a failed write raises `CannotPrint`."""
    if sys.stdout is None:  # it was closed, and the next file opened would take its place
        os.dup2(os.open(os.devnull, os.O_RDONLY), 1)
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(_Raw(1, "w", closefd=False)),
        encoding=getattr(sys.stdout, "encoding", None),
        errors="replace",  # not every locale can write × and →
        line_buffering=True,
    )
