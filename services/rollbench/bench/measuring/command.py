"""Runs a user's command with the counter in it, and ends all that it started."""

import os
import signal
import subprocess
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from rollbench.bench.measuring import counts
from rollbench.core.errors import BadInput
from rollbench.runtime.on_ray.remains import end_processes

_TOKEN = "ROLLBENCH_COMMAND"  # inherited even by a daemon
_GRACE_SECONDS = 3
_TAIL_BYTES, _TAIL_LINES = 8192, 15


class Command:
    def __init__(self, words: Sequence[str], folder: Path) -> None:
        counts.install(folder)
        self._token, self._output = uuid.uuid4().hex, folder / "output"
        path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        try:
            with self._output.open("wb") as output:
                self.process = subprocess.Popen(
                    words,
                    env=os.environ | {"PYTHONPATH": path, _TOKEN: self._token},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            advice = " No shell is used, so do not quote the whole command." * (" " in words[0])
            reason = getattr(error, "strerror", error)
            raise BadInput(f"cannot run {words[0]!r}: {reason}.{advice}") from None
        self._cpu = {psutil.Process(self.process.pid): 0.0}  # of all that have been seen

    def cpu_seconds(self) -> float:
        """Also notes the processes that have started since the last call."""
        with suppress(psutil.Error):
            for child in next(iter(self._cpu)).children(recursive=True):
                self._cpu.setdefault(child, 0.0)
        for each in self._cpu:
            with suppress(psutil.Error):
                self._cpu[each] = sum(each.cpu_times()[:2])
        return sum(self._cpu.values())

    def memory(self) -> list[int]:
        """Of each live process, with shared pages divided among those that share them."""
        found = []
        for each in self._cpu:
            with suppress(psutil.Error):
                found.append(int(each.memory_full_info().pss))
        return list(filter(None, found))

    def last_output(self) -> str:
        with self._output.open("rb") as file:
            file.seek(max(0, self._output.stat().st_size - _TAIL_BYTES))
            lines = file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
        return "\n".join(["The end of its output:", *lines]) if lines else "It printed nothing."

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """SIGTERM first, so that it can tidy up."""
        try:
            self.cpu_seconds()
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGTERM)
            deadline = time.monotonic() + _GRACE_SECONDS
            while self.process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.02)
        finally:
            end_processes(self._is_its_own)
            self.process.wait()

    def _is_its_own(self, process: psutil.Process) -> bool:
        return process in self._cpu or process.environ().get(_TOKEN) == self._token
