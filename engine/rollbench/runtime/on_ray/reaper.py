"""A small process that cleans up after a local Ray cluster, even if the driver is killed.

The reaper waits until its standard input is closed, which happens when the driver finishes or dies.
It then kills the cluster's processes and deletes the cluster's temporary folder.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from rollbench.runtime.on_ray.remains import RAY_FOLDER, end_processes


def start_reaper(folder: Path) -> subprocess.Popen[bytes]:
    """Start the reaper for the cluster in `folder`. Use the result as a context manager."""
    # A session of its own keeps Ctrl-C from reaching the reaper.
    command = [sys.executable, "-P", "-m", __name__, str(folder)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _reap(folder: str) -> None:
    sys.stdin.buffer.read()
    end_processes(lambda process: process.environ().get(RAY_FOLDER) == folder)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(sys.argv[1])
