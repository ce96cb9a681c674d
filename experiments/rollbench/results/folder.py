"""Keeps runs from overwriting each other's files.

Every command claims its output folder here before it writes. A folder holds one run, which its
result.json identifies, and only that run may replace the files in it.
"""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from rollbench.core.errors import BadInput, RunFailed
from rollbench.results import atomic, store
from rollbench.results.timeline import TRACE_FILE
from rollbench.results.tune import BEST_FILE

REPORT, LOG = "report.html", "run.log"

_LISTINGS = [
    f"{role}.{suffix}"
    for role in ("env", "actors", "learner", "process")
    for suffix in ("pstats", "txt")
]

# The files that each command writes in addition to result.json and report.html.
_FILES = {
    "sweep": (TRACE_FILE,),
    "train": ("checkpoint.npz", "policy.npz", TRACE_FILE),
    "profile": (*_LISTINGS, TRACE_FILE),
    "tune": (BEST_FILE,),
    "fetch": (LOG, BEST_FILE, TRACE_FILE),
}


class RunFolder:
    """The output folder of a run that is about to start or is under way.

    With `resume`, `earlier` is the result that is already in the folder, or None. Without `resume`,
    a folder that has a result is refused.
    """

    def __init__(self, path: str | os.PathLike[str], resume: bool = False) -> None:
        self.path = Path(path).absolute()  # The env may change the working folder later.
        self.lost: str | None = None  # A message for the user, if the folder was taken from us.
        self._held = ExitStack()
        self._seen = self._stamp()
        self.earlier = store.load(self.path) if resume and self._seen else None
        if self._seen and not resume:
            raise BadInput(
                f"{self.path / store.FILE_NAME} exists: choose another --out, "
                "or pass --resume to continue that sweep, search or training run"
            )

    def check_free(self, kind: str) -> None:
        """Raise `BadInput` if a run of this kind would overwrite a file of some other run."""
        for name in () if self.earlier else (REPORT, *_FILES.get(kind, ())):
            if os.path.lexists(self.path / name):
                raise BadInput(
                    f"{self.path / name} exists, with no {store.FILE_NAME} beside it to say which "
                    "run it is from. It is not replaced: choose another --out, or remove it."
                )

    @contextmanager
    def claimed(self, kind: str, started_at: datetime) -> Iterator[None]:
        """Lock the folder against other runs, and remove any temporary files of a killed run."""
        self._started_at = started_at
        with self._held:
            try:
                self._lock()
                if self._stamp() != self._seen:
                    raise BadInput(f"another run is writing to {self.path}, or has just done so")
                self.check_free(kind)
                tempfile.TemporaryFile(dir=self.path).close()
                atomic.clear_unfinished(self.path)
            except OSError as error:
                raise BadInput(f"cannot write to --out {self.path}: {error.strerror}") from None
            yield

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield the folder to write in.

        If the claimed folder was removed or another run wrote to it, this is a new folder beside
        it.
        """
        try:
            if not self._is_ours():
                taken, self.path = self.path, _make_new(self.path, first=2)
                self._lock()
                self.lost = (
                    f"{taken} is no longer this run's folder: it was removed, or another run has "
                    f"written there. What this run has measured is saved in {self.path}"
                )
            try:
                yield self.path
            finally:
                self._seen = self._stamp()
        except OSError as error:
            raise RunFailed(f"cannot write to {self.path}: {error.strerror}") from error

    def _lock(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        # While the descriptor is open, the folder's inode cannot be reused by another folder.
        self._descriptor = descriptor = os.open(self.path, os.O_RDONLY)
        self._held.callback(os.close, descriptor)
        with suppress(OSError):  # Some file systems have no locks.
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInput(f"another run is writing to {self.path}") from None
            # Closing the descriptor would not unlock it while a forked child still has a copy.
            self._held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)

    def _is_ours(self) -> bool:
        try:
            if not os.path.samestat(os.fstat(self._descriptor), self.path.stat()):
                return False
            # The lock does not reach other hosts of a network file system.
            untouched = self._stamp() in (self._seen, None)
            return untouched or store.load(self.path).started_at == self._started_at
        except (OSError, BadInput):
            return False

    def _stamp(self) -> tuple[int, int, int] | None:
        """Return a value that changes whenever result.json is written, or None if it is missing."""
        with suppress(OSError):
            status = (self.path / store.FILE_NAME).stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None


@contextmanager
def reserved(name: Path) -> Iterator[Path]:
    """Create and yield a new folder, adding a number to the name if it is taken.

    The folder is removed afterwards if nothing was written to it.
    """
    name = name.absolute()
    had_parent = os.path.lexists(name.parent)
    try:
        folder = _make_new(name)
    except OSError as error:
        raise BadInput(
            f"cannot write to {name.parent}: {error.strerror}; give --out a writable folder"
        ) from None
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()
            if not had_parent:
                folder.parent.rmdir()


def check_export(file: Path, result: store.Stored | None) -> None:
    """Raise `BadInput` if exporting to `file` would overwrite one of a run's files.

    The exception is the report.html of `result` itself, which may be regenerated.
    """
    file = Path(os.path.realpath(file))
    if not file.is_file():
        return
    if file.name == REPORT:
        owned = (file.parent / store.FILE_NAME).exists()
        if not owned or (result and store.load(file.parent).started_at == result.started_at):
            return
    elif file.name not in (store.FILE_NAME, *_FILES["train"]):
        return
    raise BadInput(
        f"--out {file} would overwrite a result, or another file of a run: choose another name"
    )


def _make_new(name: Path, first: int = 0) -> Path:
    name.parent.mkdir(parents=True, exist_ok=True)
    for number in count(first):
        folder = name.with_name(f"{name.name}-{number}") if number else name
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder
