"""Ties processes' lives together, and looks into a process's files."""

import ctypes
import signal
from pathlib import Path

import psutil

from rollbench.core.linux import IS_LINUX

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def die_with_parent() -> None:
    """Have this process killed when its parent ends. This needs Linux."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """Become the parent of each descendant whose own parent exits. This needs Linux."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def path_of(descriptor: int) -> Path:
    """Return a path by which a regular file of this process can be opened again."""
    if IS_LINUX:
        return Path(f"/proc/self/fd/{descriptor}")
    paths = {each.fd: each.path for each in psutil.Process().open_files()}
    return Path(paths.get(descriptor, f"/dev/fd/{descriptor}"))


def mapped_code(process: psutil.Process) -> set[Path]:
    """Return the programs and libraries that a process has loaded. Elsewhere, none are known."""
    maps = process.memory_maps(grouped=False) if IS_LINUX else []
    return {Path(each.path) for each in maps if "x" in each.perms}


def _prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, ctypes.c_ulong(value), 0, 0, 0):
        raise OSError(ctypes.get_errno(), f"the system call prctl({option}, {value}) failed")
