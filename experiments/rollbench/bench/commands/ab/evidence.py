"""Determines which code changes actually ran, from the logs of both versions' processes."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from rollbench.bench.commands.ab.checkouts import COMPILED_SOURCES
from rollbench.bench.commands.ab.diff import ChangedFile
from rollbench.bench.commands.ab.sandbox import Sandbox
from rollbench.core.errors import BadInput
from rollbench.core.linux.processes import mapped_code
from rollbench.core.user_code.loading import is_installed

_TITLES = ("BASE", "NEW")


@dataclass
class Evidence:
    """A record of which changed files and lines the two versions' processes used.

    A side is numbered 0 for BASE and 1 for NEW.
    """

    # Files of which a side ran or read its own version.
    used: set[str] = field(default_factory=set)
    misread: set[str] = field(default_factory=set)  # Files of which a side read the wrong version.
    # The (side, file, line) of each changed line that ran.
    lines: set[tuple[int, str, int]] = field(default_factory=set)
    # Python child processes that started without the import redirection.
    unwatched: set[str] = field(default_factory=set)
    # Whether the two sides loaded different builds of the project's compiled code.
    rebuilt: bool = False

    def unexercised(self, changes: Sequence[ChangedFile]) -> dict[str, list[int]]:
        """Return the files with changes that never ran, each with its missed line numbers.

        The list of lines is empty if the file as a whole was not used.
        """
        found: dict[str, list[int]] = {}
        for change in changes:
            name = change.name
            compiled = self.rebuilt and Path(name).suffix in COMPILED_SOURCES
            if name in self.misread or not (name in self.used or compiled):
                found[name] = []
            elif missed := sorted(set(self._missed_lines(change))):
                found[name] = missed
        return found

    def _missed_lines(self, change: ChangedFile) -> Iterator[int]:
        for side, statements in enumerate(change.statements or ()):
            for lines in statements:
                if not any((side, change.name, line) in self.lines for line in lines):
                    yield lines[0]


class EvidenceGatherer:
    """Records which changed files and lines are used by processes started inside `watching`."""

    def __init__(self, sandboxes: Sequence[Sandbox], changes: Sequence[ChangedFile]) -> None:
        self._sandboxes, self._changes = sandboxes, changes
        self._own = [{p: c.name for c in changes for p in s.own_paths(c.name)} for s in sandboxes]
        self._every = {
            p: c.name for s in sandboxes for c in changes for p in s.shared_paths(c.name)
        }
        self._every |= self._own[0] | self._own[1]
        # A file's access time reveals that C code has read it, as with a MuJoCo model. Only
        # temporary copies are checked this way, because no other program reads them.
        self._timed_files = {
            path: change.name
            for sandbox in sandboxes
            for change in changes
            for path in sandbox.own_paths(change.name)
            if not change.is_python and sandbox.is_temporary(path) and path.is_file()
        }

    @contextmanager
    def watching(self, lines: bool, resets_count: bool = True) -> Iterator[None]:
        """Log the use of changed files by the processes that start within this block.

        With `lines`, each changed line is traced too, which is much slower. If `resets_count` is
        False, lines that run inside `reset` do not count as having run.
        """
        for path in self._timed_files:
            os.utime(path, ns=(0, path.stat().st_mtime_ns))
        with ExitStack() as stack:
            for side, sandbox in enumerate(self._sandboxes):
                wanted: dict[Path, list[int]] = {path: [] for path in self._every}
                for change in self._changes:
                    if lines and change.statements:
                        numbers = [line for each in change.statements[side] for line in each]
                        wanted |= dict.fromkeys(sandbox.own_paths(change.name), numbers)
                stack.enter_context(sandbox.watching(wanted, resets_count))
            yield

    def evidence(self, pids: Sequence[int] = ()) -> Evidence:
        """Collect what the watched processes have logged so far.

        `pids` are the process ids of BASE and NEW, whose loaded compiled code is compared. Raises
        `BadInput` if a side ran the other version's code.
        """
        found = Evidence()
        for side, sandbox in enumerate(self._sandboxes):
            for event, subject, line in sandbox.logged():
                if event == "unwatched":
                    found.unwatched.add(subject)
                else:
                    self._note(found, side, event, Path(subject), line)
        for path, name in self._timed_files.items():
            with suppress(OSError):
                if path.stat().st_atime_ns:
                    found.used.add(name)
        if pids and any(Path(each.name).suffix in COMPILED_SOURCES for each in self._changes):
            base, new = map(_compiled_code, self._sandboxes, pids)
            found.rebuilt = base != new
        return found

    def _note(self, found: Evidence, side: int, event: str, path: Path, line: int) -> None:
        name = self._every[path]
        if path in self._own[side]:
            found.used.add(name)
            if event == "line":
                found.lines.add((side, name, line))
        elif event == "ran":
            raise BadInput(
                f"{_TITLES[side]} runs {path}, which is outside its checkout and differs between "
                "the versions. Make your code locate that file relative to the working folder or "
                "to __file__, and not by an absolute path."
            )
        elif path.suffix != ".py":
            found.misread.add(name)


def _compiled_code(sandbox: Sandbox, pid: int) -> set[bytes]:
    """Hash the project's libraries and programs that a process and its children have loaded."""
    files: set[Path] = set()
    with suppress(psutil.Error):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.Error):
                files |= mapped_code(process)
    own = (file for file in files if file.is_relative_to(sandbox.checkout.root) and file.is_file())
    return {hashlib.sha256(file.read_bytes()).digest() for file in own if not is_installed(file)}
