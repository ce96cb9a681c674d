"""Lets a process see to it that nothing that it starts outlives it. This needs Linux."""

import ctypes
import os
import signal
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def adopt_orphans() -> None:
    """Descendants whose parents die, such as daemons, become our children instead of init's."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def kill_descendants() -> None:
    """Kills one generation at a time. After `adopt_orphans`, each one's children become ours."""
    while children := psutil.Process().children():
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        for child in children:
            os.waitpid(child.pid, 0)


def _prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, ctypes.c_ulong(value), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl failed")
