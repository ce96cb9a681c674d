"""The temporary folder of one run of `ab`. The next run removes it if this one is killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "rollbench-ab-"
_CLAIMED = "claimed"  # This file appears only once the folder is locked.


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """The folder stays locked while the run lives. The kernel releases the lock when it dies."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # It is in use, it is another user's, or it has just gone.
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
