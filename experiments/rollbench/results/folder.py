"""Who owns a run's folder. Every command that writes into one claims it here.

A folder holds one run, which its result.json identifies. Only that run may replace its files.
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

# What each kind of command writes, besides the result and the report.
_FILES = {
    "sweep": (TRACE_FILE,),
    "train": ("checkpoint.npz", "policy.npz", TRACE_FILE),
    "profile": (*_LISTINGS, TRACE_FILE),
    "tune": (BEST_FILE,),
    "fetch": (LOG, BEST_FILE, TRACE_FILE),
}


class RunFolder:
    """A folder that a run is about to write, or is writing.

    With `resume`, `earlier` is the result that it holds, if any. Without, it must hold none.
    """

    def __init__(self, path: str | os.PathLike[str], resume: bool = False) -> None:
        self.path = Path(path).absolute()  # an env may change the working folder
        self.lost: str | None = None  # what to tell the user, once the folder is no longer ours
        self._held = ExitStack()
        self._seen = self._stamp()
        self.earlier = store.load(self.path) if resume and self._seen else None
        if self._seen and not resume:
            raise BadInput(
                f"{self.path / store.FILE_NAME} exists: choose another --out, "
                "or go on with a sweep, a search or a training run by --resume"
            )

    def check_free(self, kind: str) -> None:
        """Raises `BadInput` if a run of this kind would replace a file that is not its own."""
        for name in () if self.earlier else (REPORT, *_FILES.get(kind, ())):
            if os.path.lexists(self.path / name):
                raise BadInput(
                    f"{self.path / name} exists, with no {store.FILE_NAME} beside it to say which "
                    "run it is from. It is not replaced: choose another --out, or remove it."
                )

    @contextmanager
    def claimed(self, kind: str, started_at: datetime) -> Iterator[None]:
        """Keeps other runs out, and clears away what a killed one was writing."""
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
        """Yields the folder to write in: a new one beside it, if it was removed or taken over."""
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
        # While it is open, no other folder can get its inode.
        self._descriptor = descriptor = os.open(self.path, os.O_RDONLY)
        self._held.callback(os.close, descriptor)
        with suppress(OSError):  # a file system without locks
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInput(f"another run is writing to {self.path}") from None
            self._held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a fork may outlive us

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
        """Changes whenever the result is written."""
        with suppress(OSError):
            status = (self.path / store.FILE_NAME).stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None


@contextmanager
def reserved(name: Path) -> Iterator[Path]:
    """A new folder of that name, numbered if it is taken. It is removed if it stays empty."""
    name = name.absolute()
    had_parent = os.path.lexists(name.parent)
    try:
        folder = _make_new(name)
    except OSError as error:
        raise BadInput(f"cannot write to {name.parent}: {error.strerror}; give --out") from None
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()
            if not had_parent:
                folder.parent.rmdir()


def check_export(file: Path, result: store.Stored | None) -> None:
    """Raises `BadInput` if `file` belongs to a run, unless it is the report of `result`."""
    file = Path(os.path.realpath(file))
    if not file.is_file():
        return
    if file.name == REPORT:
        owned = (file.parent / store.FILE_NAME).exists()
        if not owned or (result and store.load(file.parent).started_at == result.started_at):
            return
    elif file.name not in (store.FILE_NAME, *_FILES["train"]):
        return
    raise BadInput(f"--out {file} would overwrite a result, or another file of a run")


def _make_new(name: Path, first: int = 0) -> Path:
    name.parent.mkdir(parents=True, exist_ok=True)
    for number in count(first):
        folder = name.with_name(f"{name.name}-{number}") if number else name
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder
