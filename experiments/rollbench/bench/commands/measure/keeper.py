"""The keeper process of a measured command. It stops the command and restores the user's files.

    keeper FOLDER COMMAND...

rollbench stops the command by writing a byte to the keeper's standard input. If that pipe closes
with no byte, rollbench has died, so the keeper also removes the temporary FOLDER.

The keeper prints two lines. The first is empty if the command started, and otherwise says why it
did not. The second is its return code. `rollbench.core.process.keeping` explains keepers.
"""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rollbench.bench.commands.measure import files
from rollbench.bench.commands.measure.inside import journal
from rollbench.core.process.keeping import KeptCommand

OUTPUT = "output"
TAIL_BYTES = 8192

_LARGEST_OUTPUT = 8 * 2**20
_GRACE_SECONDS = 3


def main(folder: Path, words: list[str]) -> None:
    try:
        command = _start(folder, words)
    except (OSError, subprocess.SubprocessError) as error:
        _report(getattr(error, "strerror", error))
        return
    try:
        _report("")
        status = command.supervise(_GRACE_SECONDS, lambda: _trim(folder / OUTPUT))
    finally:
        files.restore(folder)
    _report(status)
    if not os.read(sys.stdin.fileno(), 1):
        for each in folder.glob("**/work/work"):  # Overlayfs makes these with mode 000.
            each.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _start(folder: Path, words: list[str]) -> KeptCommand:
    working = Path.cwd()
    overlaid = files.can_overlay(working, folder)

    def prepare() -> None:
        if overlaid:
            files.overlay(working, folder / "overlay")

    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
        journal.WORKING_FOLDER: str(working),
        journal.OVERLAID: "1" if overlaid else "",
    }
    with (folder / OUTPUT).open("ab") as output:
        return KeptCommand(
            words,
            prepare,
            own_session=True,
            env=os.environ | variables,
            stdout=output,
            stderr=output,
        )


def _report(message: object) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{message}\n".encode())


def _trim(output: Path) -> None:
    """Cut an oversized output file down to its end, which is the only part that is ever shown."""
    if output.stat().st_size > _LARGEST_OUTPUT:
        with output.open("r+b") as file:
            file.seek(-TAIL_BYTES, os.SEEK_END)
            tail = file.read(TAIL_BYTES)
            file.seek(0)
            file.write(tail)
            file.truncate()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
