"""The keeper process of one service run. It supervises the runner and writes the run's log.

    keeper LOG_FILE GRACE_SECONDS FD,FD COMMAND...

The command inherits the listed file descriptors. The keeper exits with the command's status, or
with 128 + N if signal N ended the command. `rollbench.core.process.keeping` explains keepers.
"""

import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from rollbench.core.process.keeping import KeptCommand

LARGEST_LOG = 8 * 2**20


def main(log_file: str, grace: str, descriptors: str, *command: str) -> int:
    output, sink = os.pipe()
    os.set_blocking(output, False)
    inherited = [int(each) for each in descriptors.split(",")]
    # Only the runner gets SIGTERM, since it needs its other processes while it saves its result.
    runner = KeptCommand(command, _raise_oom_score, stdout=sink, stderr=sink, pass_fds=inherited)
    copy_output = partial(_append_to_log, output, Path(log_file))
    status = runner.supervise(float(grace), copy_output, wake_on=[output])
    copy_output()
    return status if status >= 0 else 128 - status


def _raise_oom_score() -> None:
    """Ask the kernel to kill this run, rather than the service, when memory runs out."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")


def _append_to_log(output: int, log: Path) -> None:
    """Move the runner's pending output from the pipe to the log file.

    If the log has reached its size limit or the disk is full, the output is discarded, so that
    the run is never blocked.
    """
    with suppress(OSError):
        content = os.read(output, 2**16)
        with log.open("ab") as file:
            if file.tell() < LARGEST_LOG:
                file.write(content)
                if file.tell() >= LARGEST_LOG:
                    file.write(b"\n[The log is full. The rest is left out.]\n")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
