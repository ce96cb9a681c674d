"""Saves a copy of each of the user's files just before the trainer first changes it.

The journal has one folder for each changed path. In it, the file `path` holds the path, and
`before` is the backup, unless the path is new. files.py restores the backups after the run.
"""

# This avoids pathlib, whose import would slow the start of each of the command's processes.
# ruff: noqa: PTH103, PTH110, PTH112, PTH113, PTH114, PTH116, PTH118, PTH123

from __future__ import annotations

import os
import sys
from typing import Any

from .layout import FOLDER

JOURNAL = "journal"
WORKING_FOLDER = "ROLLBENCH_WORKING_FOLDER"
OVERLAID = "ROLLBENCH_OVERLAID"  # This variable is set if an overlay protects the working folder.

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# This maps an audit event to the argument positions of each path that it changes and its `dir_fd`.
_CHANGES: dict[str, list[tuple[int, int | None]]] = {
    "open": [(0, None)],
    "os.chmod": [(0, 2)],
    "os.link": [(1, 3)],
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.rmdir": [(0, 1)],
    "os.symlink": [(1, 2)],
    "os.truncate": [(0, None)],
    "sqlite3.connect": [(0, None)],
}
_FOLLOWS_LINKS = ("open", "os.chmod", "os.truncate", "sqlite3.connect")
_NEVER = (f"{FOLDER}/", "/dev/", "/proc/", "/sys/")

_working = os.environ.get(WORKING_FOLDER, FOLDER).rstrip("/") + "/"
_overlaid = bool(os.environ.get(OVERLAID))
_seen: set[str] = set()


def install() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event not in _CHANGES or (event == "open" and not args[2] & _WRITING):
        return
    paths = []
    for position, folder in _CHANGES[event]:
        if isinstance(args[position], (str, bytes, os.PathLike)):
            path = os.fsdecode(args[position])
            if folder is not None and args[folder] not in (None, -1):
                path = os.path.join(f"/proc/self/fd/{args[folder]}", path)
            protect(path, follow_links=event in _FOLLOWS_LINKS)
            paths.append(path)
    if event == "os.rename" and len(paths) == 2 and not os.path.islink(paths[0]):
        for parent, folders, files in os.walk(paths[0]):
            for name in folders + files:
                old = os.path.join(parent, name)
                protect(old, follow_links=False)
                protect(os.path.join(paths[1], os.path.relpath(old, paths[0])), follow_links=False)


def protect(path: Any, follow_links: bool = True) -> None:
    """Back up a path before it is changed, unless it has a backup or is not the user's file."""
    path = os.fsdecode(path)
    if path.startswith(f"{FOLDER}/"):
        return
    parent, name = os.path.split(path.rstrip("/"))
    path = os.path.realpath(path) if follow_links else os.path.join(os.path.realpath(parent), name)
    if path not in _seen and _is_the_users(path):
        _back_up(path)
        _seen.add(path)


def _is_the_users(path: str) -> bool:
    if path.startswith(_NEVER) or "/__pycache__" in path:
        return False
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        return False  # It is a pipe, a socket or a device.
    if path.startswith(_working):
        return not _overlaid
    # Outside the working folder, new files are kept. So are changes to caches, which other programs
    # share. A file that is newer than sitecustomize.py was written during this run.
    if "/.cache/" in path or not os.path.lexists(path):
        return False
    return os.lstat(path).st_mtime <= os.stat(f"{FOLDER}/sitecustomize.py").st_mtime


def _back_up(path: str) -> None:
    import fcntl
    import hashlib
    import shutil

    entry = f"{FOLDER}/{JOURNAL}/{hashlib.sha256(os.fsencode(path)).hexdigest()}"
    os.makedirs(entry, exist_ok=True)
    with open(f"{entry}/path", "ab") as record:
        fcntl.flock(record, fcntl.LOCK_EX)  # Another process may be about to change it too.
        if os.fstat(record.fileno()).st_size:
            return
        if os.path.isdir(path) and not os.path.islink(path):
            os.makedirs(f"{entry}/before", exist_ok=True)
            shutil.copymode(path, f"{entry}/before")
        elif os.path.lexists(path):
            shutil.copy2(path, f"{entry}/before", follow_symlinks=False)
        record.write(os.fsencode(path))
