"""Runs a user's training command with step counting on, and reads its CPU and memory use."""

import select
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from rollbench.bench.commands.measure import files, inside, keeper
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.process.keeping import start_keeper
from rollbench.core.process.killing import kill_matching

_PACKAGE = "rollbench_counter"
_TAIL_LINES = 15


def _install_counter(folder: Path) -> None:
    """Install a `sitecustomize` module in `folder` that records a process's env steps there."""
    source = Path(inside.__file__).parent
    shutil.copytree(source, folder / _PACKAGE, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "sitecustomize.py").write_text(
        f"import {_PACKAGE}.libraries\n\n{_PACKAGE}.libraries.install()\n"
    )


class MeasuredCommand:
    """A running training command. Leaving the `with` block kills it and all of its processes."""

    def __init__(self, words: Sequence[str], folder: Path) -> None:
        _install_counter(folder)
        self._folder = folder
        self._status: int | None = None
        self._cpu: dict[psutil.Process, float] = {}  # This has every process seen so far.
        try:
            self._keeper = start_keeper(
                keeper.__name__, folder, *words, bufsize=0, stdout=subprocess.PIPE
            )
        except (OSError, ValueError) as error:
            raise BadInput(f"cannot run {words[0]!r}: {error}.") from None
        self._program = words[0]

    def __enter__(self) -> Self:
        try:
            if reason := self._next_message():
                advice = " No shell is used, so do not quote the whole command."
                advice = advice if " " in self._program else ""
                raise BadInput(f"cannot run {self._program!r}: {reason}.{advice}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._keeper.communicate(b"\n")
        finally:
            # Keep waiting even after a second Ctrl-C. The keeper must restore the user's files
            # before the folder that holds their backups is removed.
            while self._keeper.returncode is None:
                with suppress(KeyboardInterrupt):
                    self._keeper.wait()
        if self._keeper.returncode:  # The keeper was killed, so this process must clean up.
            kill_matching(self._cpu.__contains__)
            files.restore(self._folder)

    def status(self) -> int | None:
        """Return the command's exit status, or None while it runs."""
        assert self._keeper.stdout is not None
        if self._status is None and select.select([self._keeper.stdout], [], [], 0)[0]:
            self._status = int(self._next_message())
        return self._status

    def _next_message(self) -> str:
        assert self._keeper.stdout is not None
        if not (line := self._keeper.stdout.readline()):
            raise RunFailed(
                "the rollbench process that supervises the measured command died, so this repeat "
                "has no result. Run the measurement again."
            )
        return line.decode().strip()

    def cpu_seconds(self) -> float:
        """Add up the CPU time of the command's processes, including those that have ended."""
        with suppress(psutil.Error):
            for child in psutil.Process(self._keeper.pid).children(recursive=True):
                self._cpu.setdefault(child, 0.0)
        for each in self._cpu:
            with suppress(psutil.Error):
                self._cpu[each] = sum(each.cpu_times()[:2])
        return sum(self._cpu.values())

    def memory(self) -> list[int]:
        """List the bytes of memory that each live process uses, with shared pages split evenly."""
        found = []
        for each in self._cpu:
            with suppress(psutil.Error):
                found.append(int(each.memory_full_info().pss))
        return list(filter(None, found))

    def last_output(self) -> str:
        """Return the last lines that the command printed, for use in an error message."""
        output = self._folder / keeper.OUTPUT
        with output.open("rb") as file:
            file.seek(max(0, output.stat().st_size - keeper.TAIL_BYTES))
            lines = file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
        if not lines:
            return "The command printed nothing."
        return "\n".join(["The command's output ended with:", *lines])
