"""Stands between the service and a runner, and sees to it that nothing of a run outlives it.

    keeper LOG_FILE GRACE_SECONDS FD,FD COMMAND...

The command inherits the descriptors that are listed.

The service holds the other end of our standard input. When that closes, because the service wants
the run stopped or was itself killed, the runner gets SIGTERM, and SIGKILL after the grace. The
runner cannot watch for this itself: an env stuck in native code would keep it from looking.
"""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from rollbench.core.process.orphans import adopt_orphans, die_with_parent, kill_descendants

LARGEST_LOG = 8 * 2**20

_TICK = 0.2


def main(log_file: str, grace: str, descriptors: str, *command: str) -> int:
    adopt_orphans()
    # An init system signals all of a service's processes. The service will tell us when to stop.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: None)
    output, sink = os.pipe()
    os.set_blocking(output, False)
    runner = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=sink,
        stderr=sink,
        pass_fds=[int(each) for each in descriptors.split(",")],
        preexec_fn=_prepare_runner,
    )
    try:
        status = _wait(runner.pid, output, Path(log_file), float(grace))
    finally:
        kill_descendants()
    _copy(output, Path(log_file))
    return status if status >= 0 else 128 - status


def _prepare_runner() -> None:
    die_with_parent()
    with suppress(OSError):  # when memory runs out, the kernel should pick the run
        Path("/proc/self/oom_score_adj").write_text("500")


def _wait(runner: int, output: int, log: Path, grace: float) -> int:
    service = sys.stdin.fileno()
    deadline: float | None = None
    while True:
        watched = [output, service] if deadline is None else [output]
        ready, _, _ = select.select(watched, [], [], _TICK)
        if output in ready:
            _copy(output, log)
        if service in ready:
            os.kill(runner, signal.SIGTERM)
            deadline = time.monotonic() + grace
        if deadline is not None and time.monotonic() > deadline:
            os.kill(runner, signal.SIGKILL)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == runner:
                return os.waitstatus_to_exitcode(ended[1])


def _copy(output: int, log: Path) -> None:
    """A full disk, or an env that prints at every step, costs the rest of the log and no more."""
    with suppress(OSError):
        content = os.read(output, 2**16)
        with log.open("ab") as file:
            if file.tell() < LARGEST_LOG:
                file.write(content)
                if file.tell() >= LARGEST_LOG:
                    file.write(b"\n[The log is full. The rest is left out.]\n")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
