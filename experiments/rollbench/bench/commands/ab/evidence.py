"""Works out, from what the two sides' processes did, whether the changes were exercised."""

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
from rollbench.core.user_code.loading import is_installed

_TITLES = ("BASE", "NEW")


@dataclass
class Evidence:
    """What the processes did with the changed files. A side is 0 for BASE and 1 for NEW."""

    used: set[str] = field(default_factory=set)  # A side ran or read its own version of these.
    misread: set[str] = field(default_factory=set)  # A side read another version of these.
    lines: set[tuple[int, str, int]] = field(default_factory=set)  # Side, file and line.
    unwatched: set[str] = field(default_factory=set)  # Children that escaped their sandbox.
    rebuilt: bool = False  # Whether the sides loaded different compiled code of their own.

    def unexercised(self, changes: Sequence[ChangedFile]) -> dict[str, list[int]]:
        """Return the files with a change that never ran, with its lines if others in it did."""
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
    """Watches the processes that the two sides start within `watching`."""

    def __init__(self, sandboxes: Sequence[Sandbox], changes: Sequence[ChangedFile]) -> None:
        self._sandboxes, self._changes = sandboxes, changes
        self._own = [{p: c.name for c in changes for p in s.own_paths(c.name)} for s in sandboxes]
        self._every = {
            p: c.name for s in sandboxes for c in changes for p in s.shared_paths(c.name)
        }
        self._every |= self._own[0] | self._own[1]
        # An access time shows that C code has read a file, such as a MuJoCo model. It is set only
        # on temporary copies, which no other program reads.
        self._timed_files = {
            path: change.name
            for sandbox in sandboxes
            for change in changes
            for path in sandbox.own_paths(change.name)
            if not change.is_python and sandbox.is_temporary(path) and path.is_file()
        }

    @contextmanager
    def watching(self, lines: bool, resets_count: bool = True) -> Iterator[None]:
        """Without `lines`, only the use of whole files is seen, which costs little."""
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
        """Raises `BadInput` if a side ran another version's code. `pids` are of the two sides."""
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
                "the versions. Find that file relative to the working folder or to __file__, and "
                "not by an absolute path."
            )
        elif path.suffix != ".py":
            found.misread.add(name)


def _compiled_code(sandbox: Sandbox, pid: int) -> set[bytes]:
    """Hash the project's libraries and programs that a process and its children have loaded."""
    files: set[Path] = set()
    with suppress(psutil.Error):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.Error):
                maps = process.memory_maps(grouped=False)
                files |= {Path(each.path) for each in maps if "x" in each.perms}
    own = (file for file in files if file.is_relative_to(sandbox.checkout.root) and file.is_file())
    return {hashlib.sha256(file.read_bytes()).digest() for file in own if not is_installed(file)}
