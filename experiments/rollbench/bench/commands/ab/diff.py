"""Lists the files that differ between the two versions."""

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
    paths: tuple[Path, Path]  # In BASE and in NEW. One of them may not exist.
    # It is a test, a document or an untracked file, and counts only if the workload uses it.
    incidental: bool

    @property
    def is_python(self) -> bool:
        return self.name.endswith(".py")

    @cached_property
    def statements(self) -> tuple[list[range], list[range]] | None:
        """For Python, the lines of the statements that must run in BASE, and in NEW."""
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
    """Leave out incidental files that were not used, and Python whose statements are the same."""
    return [
        each
        for each in changes
        if (each.name in used or not each.incidental) and each.statements != ([], [])
    ]


def _is_in_other_root(file: Path, own: Checkout, other: Checkout) -> bool:
    """One version's folder may lie within the other's, as with `--base ./old`."""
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
