"""Adds the working tree's untracked files to a checkout, so both versions see the same data."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rollbench.bench.commands.ab import git

# The most bytes to copy in total, and the most files in a folder that is copied.
_MOST_BYTES, _MOST_FILES = 256 * 2**20, 2000


def share_untracked(top: Path, copy: Path) -> None:
    """Copy the untracked files of the working tree `top` into `copy`, or link to large ones.

    Copying is preferred, because the user's code may rebuild or overwrite a file. Untracked Python
    files that git does not ignore are left out, because they are new code that is not added yet.
    """
    options = "--others", "--exclude-standard", "--directory"
    sources = [top / name for name in git.list_files(top, *options, "--ignored")]
    for name in git.list_files(top, *options):
        sources += _without_python(top / name)
    copier = _Copier(copy)
    for source in sources:
        copier.share(source, copy / source.relative_to(top))


def is_generated(folder: Path) -> bool:
    """Return whether a folder holds a virtual environment, Python bytecode or git's own data."""
    markers = folder / "pyvenv.cfg", folder / "conda-meta"
    return folder.name in ("__pycache__", ".git") or any(map(os.path.exists, markers))


def _without_python(path: Path) -> Iterator[Path]:
    if _is_folder(path) and not is_generated(path) and any(path.rglob("*.py")):
        for inner in path.iterdir():
            yield from _without_python(inner)
    elif path.suffix != ".py":
        yield path


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


class _Copier:
    def __init__(self, copy: Path) -> None:
        self._copy, self._bytes_left = copy, _MOST_BYTES

    def share(self, source: Path, target: Path) -> None:
        """Copy or link `source` to `target`, without replacing any file of the commit."""
        if source.name in ("__pycache__", ".git") or self._copy.is_relative_to(source):
            return
        if not target.parent.resolve().is_relative_to(self._copy):
            return  # The commit has a link here, which may lead to the user's own files.
        with suppress(OSError):  # The env cannot use a file that is unreadable or gone, either.
            if _is_folder(source) and _is_folder(target):
                for inner in source.iterdir():
                    self.share(inner, target / inner.name)
            elif not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                self._copy_or_link(source, target)

    def _copy_or_link(self, source: Path, target: Path) -> None:
        size = None if is_generated(source) else _copyable_bytes(source)
        if size is None or size > self._bytes_left:
            target.symlink_to(source)
        elif source.is_dir():
            target.mkdir()
            self.share(source, target)
        else:
            self._bytes_left -= size
            shutil.copy2(source, target)


def _copyable_bytes(path: Path) -> int | None:
    """Return the size in bytes of a file or folder, or None if it should be linked, not copied.

    Symlinks, sockets, pipes and folders with too many files are not copied.
    """
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode):
        return status.st_size if stat.S_ISREG(status.st_mode) else None
    total = 0
    for count, inner in enumerate(path.rglob("*")):
        if count > _MOST_FILES:
            return None
        total += inner.lstat().st_size
    return total
