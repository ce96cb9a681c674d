"""Reads commits and file lists from git, without ever writing to the user's repository."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rollbench.core.errors import BadInput

_SUBMODULE_MODE = "160000"


def find_commit(name: str) -> tuple[str | None, str]:
    """Return the commit that a reference names, or else the reason why there is none."""
    arguments = "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
    try:
        return _git(Path.cwd(), "rev-parse", *arguments), ""
    except BadInput as error:
        unknown = "git does not know this reference. In a shallow clone, fetch it first."
        return None, str(error) or unknown


def top_folder(folder: Path) -> Path | None:
    """Return the root of the git working tree that contains `folder`, or None if there is none."""
    with suppress(BadInput):
        return Path(_git(folder, "rev-parse", "--show-toplevel"))
    return None


def list_files(folder: Path, *options: str) -> Iterator[str]:
    """Yield what `git ls-files` lists with these options, in a folder and in its submodules."""
    yield from _entries(_git(folder, "ls-files", "-z", *options))
    for name, _ in _submodules(folder):
        if (folder / name / ".git").exists():
            yield from (f"{name}/{inner}" for inner in list_files(folder / name, *options))


def export(repository: Path, commit: str, target: Path, index: Path) -> list[Path]:
    """Write the files of a commit and its submodules to the folder `target`.

    Returns the submodules that stay empty because they were never fetched. `index` is a temporary
    index file, so the user's index is untouched. Unlike `git archive`, this writes the same files
    as a checkout would.
    """
    target.mkdir(parents=True, exist_ok=True)
    private = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(target)}
    private["GIT_DIR"] = _git_folder(repository)
    _git(target, "read-tree", "--no-recurse-submodules", commit, **private)
    _git(target, "checkout-index", "--all", **private)
    empty = []
    for name, pinned in _submodules(target, **private):
        # Git keeps the history of a submodule that a later commit has removed.
        stores = repository / name / ".git", Path(private["GIT_DIR"], "modules", name)
        if not (store := next((each for each in stores if each.exists()), None)):
            empty.append(target / name)
            continue
        source = store.parent if store.name == ".git" else store
        try:
            empty += export(source, pinned, target / name, index)
        except BadInput as error:
            raise BadInput(
                f"the submodule {name} cannot be checked out at {pinned[:12]}: {error}. "
                f"Fetch that commit in {name}."
            ) from None
    return empty


def _git_folder(repository: Path) -> str:
    if (repository / ".git").exists():
        return _git(repository, "rev-parse", "--absolute-git-dir")
    return str(repository)


def _submodules(folder: Path, **variables: str) -> list[tuple[str, str]]:
    """Return the path and the commit of each submodule in the index."""
    staged = _entries(_git(folder, "ls-files", "-z", "--stage", **variables))
    fields = (entry.split("\t", 1) for entry in staged if entry.startswith(_SUBMODULE_MODE))
    return [(name, details.split()[1]) for details, name in fields]


def _entries(output: str) -> list[str]:
    return [entry.removesuffix("/") for entry in output.split("\0") if entry]


def _git(folder: Path, *arguments: str, **variables: str) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=os.environ | variables, capture_output=True
        )
    except OSError as error:
        raise BadInput(f"cannot run git: {error.strerror}") from None
    if done.returncode:
        raise BadInput(os.fsdecode(done.stderr).strip())
    return os.fsdecode(done.stdout).removesuffix("\n")
