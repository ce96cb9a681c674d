"""Provides a folder for each version of the code, without changing the user's repository.

A version that is given as a git reference is copied to a temporary folder.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rollbench.bench.commands.ab import git
from rollbench.bench.commands.ab.untracked import is_generated, share_untracked
from rollbench.bench.machine import commit_of
from rollbench.core.errors import BadInput

COMPILED_SOURCES = {".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".pyx", ".pxd", ".rs", ".go"}


@dataclass(frozen=True)
class Checkout:
    """One version of the project. File names are relative to `root`."""

    original: Path  # The user's project folder, which `root` replaces for this version.
    root: Path
    folder: Path  # This version's counterpart of the current working folder.
    commit: str | None
    tracked: frozenset[str]
    untracked: frozenset[str] = frozenset()  # Files that git ignores are in neither set.
    copied: bool = False  # Whether `root` is a temporary copy from git.
    empty_submodules: tuple[str, ...] = ()


def check_out(name: str, option: str, scratch: Path) -> Checkout:
    """Return the checkout of the version `name`, which is a folder or a git reference.

    A git reference is copied to `scratch`, an unused path in a temporary folder. `option` is the
    flag to name in error messages.
    """
    here, folder = Path.cwd(), os.path.expanduser(name)  # noqa: PTH111
    commit, why = git.find_commit(name)
    if os.path.isdir(folder):  # noqa: PTH112 - unlike Path.is_dir, this never raises
        if commit:
            raise BadInput(
                f"{option} {name} is both a folder and a git reference: write ./{name} for the "
                f"folder, or {commit[:12]} for the commit"
            )
        return _existing(Path(folder).resolve())
    if not commit or not (top := git.top_folder(here)):
        why = why or "the repository has no working tree here"
        raise BadInput(f"{option} {name!r} is neither a folder nor a commit: {why}")
    try:
        empty = git.export(top, commit, scratch, scratch.with_suffix(".index"))
    except BadInput as error:
        raise BadInput(f"{option} {name}: {error}") from None
    inner = scratch / here.relative_to(top)
    tracked = frozenset(_files_under(scratch))
    _repoint_links(scratch, top, tracked)
    share_untracked(top, scratch)
    if not inner.is_dir():
        raise BadInput(
            f"{option} {name} does not contain the current folder, {here.relative_to(top)}"
        )
    missing = tuple(str(each.relative_to(scratch)) for each in empty)
    return Checkout(
        top, scratch, inner, commit[:12], tracked, copied=True, empty_submodules=missing
    )


def _existing(place: Path) -> Checkout:
    """Return the checkout of a version that is an existing folder.

    For example, if the working folder is `repo/sim` and `place` is `old/sim`, then all of `old`
    replaces `repo`. So `old/lib` is used in place of `repo/lib`.
    """
    original, root = Path.cwd(), place
    inner = original.relative_to(git.top_folder(original) or original).parts
    if inner and place.parts[-len(inner) :] == inner:
        original, root = original.parents[len(inner) - 1], place.parents[len(inner) - 1]
    tracked: frozenset[str] = frozenset()
    with suppress(BadInput):
        tracked = frozenset(git.list_files(root, "--cached"))
    if tracked:
        listed = git.list_files(root, "--others", "--exclude-standard", "--", "*.py")
    else:  # Without git, only its suffix distinguishes a source file from the output of a run.
        names = [name for name in _files_under(root) if not name.startswith(".")]
        tracked = frozenset(n for n in names if Path(n).suffix in {".py", *COMPILED_SOURCES})
        listed = iter(names)
    return Checkout(original, root, place, commit_of(place), tracked, frozenset(listed) - tracked)


def _files_under(root: Path) -> Iterator[str]:
    for folder, inner, files in os.walk(root):
        here = Path(folder)
        inner[:] = [name for name in inner if not is_generated(here / name)]
        links = [name for name in inner if (here / name).is_symlink()]
        yield from (str((here / name).relative_to(root)) for name in (*files, *links))


def _repoint_links(copy: Path, top: Path, names: frozenset[str]) -> None:
    """Re-point the symlinks in a copy of the repository so that they still resolve.

    A link such as `data -> ../data` leads out of the repository, and would dangle in the copy.
    """
    for link in (copy / name for name in names if (copy / name).is_symlink()):
        target = Path(os.path.normpath(top / link.parent.relative_to(copy) / link.readlink()))
        link.unlink()
        link.symlink_to(copy / target.relative_to(top) if target.is_relative_to(top) else target)
