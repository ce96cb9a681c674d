"""Logs which of the changed files a process uses, and which of their changed lines it runs.

Tracing slows a process down, so this is active only in processes that are not being timed.
"""

from __future__ import annotations

import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

ORDERS, LOG = "orders.json", "log.jsonl"


class Watcher:
    """Logs a process's use of the files and lines that are listed in `folder`/orders.json.

    `Sandbox.watching` writes that list.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        orders = json.loads(Path(folder, ORDERS).read_text())
        self._unseen: dict[str, set[int]] = {f: set(n) for f, n in orders["lines"].items()}
        self._resets_count: bool = orders["resets_count"]
        self._traced: dict[str, str] = {}  # Maps a code object's file name to the file's real path.
        self._logged: set[tuple[str, str, int]] = set()

    def install(self) -> None:
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        # An error in an audit hook would be raised in the env's own code.
        with suppress(OSError, ValueError):
            if event == "exec" and isinstance(arguments[0], CodeType):
                self._loaded(arguments[0].co_filename)
            elif event == "open" and not isinstance(arguments[0], int):
                self._opened(os.fsdecode(arguments[0]))
            elif event == "subprocess.Popen":
                self._started(*arguments)

    def _loaded(self, name: str) -> None:
        file = os.path.realpath(name)
        if file in self._unseen:
            self._log("ran", file)
            if self._unseen[file]:
                self._traced[name] = file
                sys.settrace(self._trace)
                threading.settrace(self._trace)

    def _opened(self, name: str) -> None:
        file = os.path.realpath(name)
        if file in self._unseen:
            self._log("read", file)

    def _started(self, program: Any, command: Any, folder: Any, variables: Any) -> None:
        """Log a Python child process that starts without the import redirection.

        Such a child may import either version of the user's code.
        """
        if not Path(os.fsdecode(program)).name.startswith("python"):
            return
        words = [os.fsdecode(word) for word in command]
        paths = (os.environ if variables is None else variables).get("PYTHONPATH", "")
        isolated = False
        for word in words[1:]:
            if not word.startswith("-") or word in ("-c", "-m"):
                break
            isolated |= word[1:].isalpha() and not set("EIS").isdisjoint(word)
        if isolated or self._folder not in os.fsdecode(paths).split(os.pathsep):
            scripts = [Path(word).name for word in words if word.endswith(".py")]
            self._log("unwatched", scripts[0] if scripts else Path(words[0]).name)

    def _trace(self, frame: FrameType, event: str, argument: object) -> Any:
        file = self._traced.get(frame.f_code.co_filename)
        if file is None or not self._unseen[file]:
            return None
        is_first_run = event == "line" and frame.f_lineno in self._unseen[file]
        if is_first_run and (self._resets_count or not _is_within_reset(frame)):
            self._unseen[file].discard(frame.f_lineno)
            self._log("line", file, frame.f_lineno)
        return self._trace

    def _log(self, event: str, subject: str, line: int = 0) -> None:
        entry = event, subject, line
        if entry not in self._logged:
            self._logged.add(entry)
            with suppress(OSError), Path(self._folder, LOG).open("a") as log:
                log.write(json.dumps(entry) + "\n")


def _is_within_reset(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_name != "reset":
        frame = frame.f_back
    return frame is not None
