"""Stands between rollbench and a measured command, and cleans up even if rollbench is killed.

    keeper FOLDER COMMAND...

rollbench holds the other end of our standard input, and writes a byte to stop the command. If the
pipe closes without one, rollbench has died, and FOLDER is removed too. Our standard output carries
a line that is empty once the command has started, or else says why it could not, and later a line
with the command's exit status.
"""

import os
import select
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rollbench.bench.commands.measure import files
from rollbench.bench.commands.measure.inside import journal
from rollbench.core.process.orphans import adopt_orphans, die_with_parent, kill_descendants

OUTPUT = "output"
TAIL_BYTES = 8192

_LARGEST_OUTPUT = 8 * 2**20
_GRACE_SECONDS = 3
_TICK_SECONDS = 0.05


def main(folder: Path, words: list[str]) -> None:
    adopt_orphans()
    # A scheduler may signal every process of a job. We must outlive the command.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, frame: None)
    try:
        command = _start(folder, words)
    except (OSError, subprocess.SubprocessError) as error:
        _tell(getattr(error, "strerror", error))
        return
    try:
        _tell("")
        while command.poll() is None and not _is_told_to_stop(_TICK_SECONDS):
            _trim(folder / OUTPUT)
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(command.pid, signal.SIGTERM)
            command.wait(_GRACE_SECONDS)
    finally:
        kill_descendants()
        files.restore(folder)
    _tell(command.returncode or 0)
    if not os.read(sys.stdin.fileno(), 1):
        for each in folder.glob("**/work/work"):  # The kernel makes these without permissions.
            each.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _start(folder: Path, words: list[str]) -> subprocess.Popen[bytes]:
    working = Path.cwd()
    overlaid = files.can_overlay(working, folder)

    def prepare() -> None:
        if overlaid:
            files.overlay(working, folder / "overlay")
        die_with_parent()

    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
        journal.WORKING_FOLDER: str(working),
        journal.OVERLAID: "1" if overlaid else "",
    }
    with (folder / OUTPUT).open("ab") as output:
        return subprocess.Popen(
            words,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=prepare,
        )


def _tell(message: object) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{message}\n".encode())


def _is_told_to_stop(seconds: float) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])


def _trim(output: Path) -> None:
    """Only the end of the output is ever shown, so a talkative command need not fill the disk."""
    if output.stat().st_size > _LARGEST_OUTPUT:
        with output.open("r+b") as file:
            file.seek(-TAIL_BYTES, os.SEEK_END)
            tail = file.read(TAIL_BYTES)
            file.seek(0)
            file.write(tail)
            file.truncate()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
