"""Ends what a worker or a whole Ray has left behind, even if it is stopped or an orphan."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from rollbench.core.process.killing import kill_matching

RAY_FOLDER = "ROLLBENCH_RAY_FOLDER"
"""Every process under an embedded Ray inherits this variable."""

WORKER = "ROLLBENCH_WORKER"
"""And every process that a worker starts, this."""

_LOCK = "rollbench.lock"
_LONGEST_TEMP_PATH = 24  # Ray's sockets go under it, and a socket's path is limited to 107 bytes


@dataclass(frozen=True)
class Identity:
    """A worker's process."""

    node: str
    pid: int
    created: float
    token: str  # its value of `WORKER`


def end_workers(workers: Sequence[Identity]) -> None:
    """Those of this host, with their process groups and all else that they started."""
    tokens, leaders = {worker.token for worker in workers}, set()
    for worker in workers:
        try:
            if abs(psutil.Process(worker.pid).create_time() - worker.created) < 1:
                leaders.add(worker.pid)
        except psutil.NoSuchProcess:  # its number is not given away while its group has members
            leaders.add(worker.pid)
    if workers:
        kill_matching(
            lambda process: (
                not leaders.isdisjoint((process.pid, os.getpgid(process.pid)))
                or process.environ().get(WORKER) in tokens
            )
        )


@contextmanager
def ray_folder() -> Iterator[Path]:
    """A temporary folder, locked while this process lives. Those of dead runs are cleared first."""
    usual = tempfile.gettempdir()
    parent = Path(usual if len(usual) <= _LONGEST_TEMP_PATH else "/tmp")
    for lock in parent.glob(f"rb*/{_LOCK}"):
        with suppress(OSError):
            if lock.parent.lstat().st_uid == os.getuid() and not lock.parent.is_symlink():
                with lock.open("r+b") as held:
                    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _clear(lock.parent)
    folder = Path(tempfile.mkdtemp(prefix="rb", dir=parent))
    with (folder / "unlocked").open("wb") as held:
        try:
            with suppress(OSError):  # without locks it gets no such name, and no run clears it
                fcntl.flock(held, fcntl.LOCK_EX)
                Path(held.name).rename(folder / _LOCK)
            yield folder
        finally:
            _clear(folder)


def _clear(folder: Path) -> None:
    kill_matching(lambda process: process.environ().get(RAY_FOLDER) == str(folder))
    shutil.rmtree(folder, ignore_errors=True)
