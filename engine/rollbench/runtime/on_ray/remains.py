"""Removes the processes and files that a dead Ray worker or a local Ray instance left behind."""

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
"""This environment variable marks every process of a Ray instance that rollbench started."""

WORKER = "ROLLBENCH_WORKER"
"""This environment variable marks every process that a Ray worker started, with its token."""

_LOCK = "rollbench.lock"
_LONGEST_TEMP_PATH = 24  # Ray's sockets go in this folder, and their paths may have 107 bytes.


@dataclass(frozen=True)
class Identity:
    """The facts that identify a Ray worker's process, even after its pid has been reused."""

    node: str
    pid: int
    created: float  # This is the time at which the process started.
    token: str  # This is the worker's value of the `WORKER` environment variable.


def end_workers(workers: Sequence[Identity]) -> None:
    """Kill these Ray workers, which must be on this host, and every process that they started."""
    tokens, leaders = {worker.token for worker in workers}, set()
    for worker in workers:
        try:
            if abs(psutil.Process(worker.pid).create_time() - worker.created) < 1:
                leaders.add(worker.pid)
        except psutil.NoSuchProcess:  # A pid is not reused while its process group has members.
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
    """Create a temporary folder for a local Ray instance, and remove it and its processes on exit.

    The folder is locked while this process lives. A folder that is not locked belongs to a
    killed run, so any such folders and their processes are removed first.
    """
    usual = tempfile.gettempdir()
    parent = Path(usual if len(usual) <= _LONGEST_TEMP_PATH else "/tmp")
    for lock in parent.glob(f"rb*/{_LOCK}"):
        with suppress(OSError):
            if lock.parent.lstat().st_uid == os.getuid() and not lock.parent.is_symlink():
                with lock.open("r+b") as held:
                    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    clear_ray_folder(lock.parent)
    folder = Path(tempfile.mkdtemp(prefix="rb", dir=parent))
    with (folder / "unlocked").open("wb") as held:
        try:
            # If the file system has no locks, the file is not renamed, so other runs ignore it.
            with suppress(OSError):
                fcntl.flock(held, fcntl.LOCK_EX)
                Path(held.name).rename(folder / _LOCK)
            yield folder
        finally:
            clear_ray_folder(folder)


def clear_ray_folder(folder: Path) -> None:
    """Kill the processes of the local Ray that uses this folder, and delete the folder."""
    kill_matching(lambda process: process.environ().get(RAY_FOLDER) == str(folder))
    shutil.rmtree(folder, ignore_errors=True)
