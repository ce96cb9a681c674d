"""Lists the files that differ between the two versions of the user's code."""

import filecmp
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath

from rollbench.bench.commands.ab.checkouts import Checkout
from rollbench.bench.commands.ab.statements import changed_statements

_PROSE_SUFFIXES = {".md", ".rst", ".ipynb", ".pyi", ".pdf", ".cff"}
_INCIDENTAL_NAMES = {"docs", "doc", "tests", "test", "conftest.py", "LICENSE", "README"}


@dataclass(frozen=True)
class ChangedFile:
    name: str
    paths: tuple[Path, Path]  # The file's paths in BASE and in NEW. One of them may not exist.
    # True for a test, a document or an untracked file. A change to such a file matters only if the
    # workload uses the file.
    incidental: bool

    @property
    def is_python(self) -> bool:
        return self.name.endswith(".py")

    @cached_property
    def statements(self) -> tuple[list[range], list[range]] | None:
        """Return the line ranges of the changed statements in BASE and in NEW.

        Returns None if the file is not Python, or cannot be parsed.
        """
        if self.is_python:
            # The side that imports a broken file will report the error.
            with suppress(SyntaxError, ValueError, RecursionError):
                base, new = (path.read_bytes() if path.is_file() else b"" for path in self.paths)
                return changed_statements(base, new)
        return None


def changed_files(base: Checkout, new: Checkout) -> list[ChangedFile]:
    tracked, found = base.tracked | new.tracked, []
    for name in sorted(tracked | base.untracked | new.untracked):
        paths = base.root / name, new.root / name
        nested = _is_in_other_root(paths[0], base, new) or _is_in_other_root(paths[1], new, base)
        if not nested and "site-packages" not in name and not _are_equal(*paths):
            found.append(ChangedFile(name, paths, name not in tracked or _is_incidental(name)))
    return found


def relevant(changes: Iterable[ChangedFile], used: Container[str]) -> list[ChangedFile]:
    """Return the changed files that could affect speed.

    This leaves out tests, documents and untracked files that the workload did not use, and Python
    files in which only comments, type hints or formatting changed.
    """
    return [
        each
        for each in changes
        if (each.name in used or not each.incidental) and each.statements != ([], [])
    ]


def _is_in_other_root(file: Path, own: Checkout, other: Checkout) -> bool:
    """Return whether a file belongs to the other version's folder, nested inside this one's.

    That happens with `--base ./old`, for example.
    """
    return not own.root.is_relative_to(other.root) and file.is_relative_to(other.root)


def _are_equal(first: Path, second: Path) -> bool:
    if first.is_file() and second.is_file():
        return first == second or filecmp.cmp(first, second, shallow=False)
    return first.is_file() == second.is_file()


def _is_incidental(name: str) -> bool:
    path = PurePath(name)
    is_test = path.name.startswith("test_") or path.name.endswith("_test.py")
    is_hidden = any(part.startswith(".") for part in path.parts)
    is_listed = path.suffix in _PROSE_SUFFIXES or not _INCIDENTAL_NAMES.isdisjoint(path.parts)
    return is_test or is_hidden or is_listed
