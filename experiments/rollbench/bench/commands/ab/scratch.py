"""Manages the temporary folder of an `ab` run, and removes the folders of killed runs."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "rollbench-ab-"
_CLAIMED = "claimed"  # A marker file that is created only after the folder has been locked.


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a new temporary folder, after deleting any that killed runs left behind.

    A folder is locked while its run is alive. The kernel releases the lock when the process dies,
    so an unlocked folder is known to be abandoned.
    """
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        # The folder is in use, is another user's, or has just been removed.
        with suppress(OSError):
            _remove_if_abandoned(folder)
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as name, _locked(Path(name)):
        Path(name, _CLAIMED).touch()
        yield Path(name).resolve()


def _remove_if_abandoned(folder: Path) -> None:
    if folder.lstat().st_uid == os.getuid() and (folder / _CLAIMED).exists():
        with _locked(folder):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
