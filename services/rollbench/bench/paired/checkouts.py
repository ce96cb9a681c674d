"""Finds the folder of each version. A commit is copied out, and the repository is left alone."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from rollbench.bench.machine import commit_of
from rollbench.core.errors import BadInput


@dataclass(frozen=True)
class Checkout:
    """`root` takes the place of `original`, and `folder` that of the working folder."""

    original: Path
    root: Path
    folder: Path
    commit: str | None
    copied: bool = False  # from git

    def counterpart(self, path: Path) -> Path:
        """Where this version has what the user has at an absolute path."""
        if path.is_relative_to(self.root) and self.root.is_relative_to(self.original):
            return path
        inside = path.is_relative_to(self.original)
        return self.root / path.relative_to(self.original) if inside else path


def check_out(name: str, option: str, scratch: Path) -> Checkout:
    """`name` is a folder or a git reference. `scratch` is a free name in a temporary folder."""
    here, folder = Path.cwd(), os.path.expanduser(name)  # noqa: PTH111
    commit, why = _commit(name)
    if os.path.isdir(folder):  # noqa: PTH112 - which raises nothing
        if commit:
            raise BadInput(
                f"{option} {name} is both a folder and a git reference: write ./{name} for the "
                f"folder, or {commit[:12]} for the commit"
            )
        place = Path(folder).resolve()
        return Checkout(here, place, place, commit_of(place))
    if not commit:
        raise BadInput(f"{option} {name!r} is neither a folder nor a commit: {why}")
    top = Path(_git(here, "rev-parse", "--show-toplevel"))
    # With an index of its own. Unlike `git archive`, this gives what a checkout would.
    index = {"GIT_INDEX_FILE": f"{scratch}.index"}
    _git(top, "read-tree", commit, **index)
    _git(top, "checkout-index", "--all", f"--prefix={scratch}/", **index)
    inner = scratch / here.relative_to(top)
    if not inner.is_dir():
        raise BadInput(f"{option} {name} has no folder {here.relative_to(top)}")
    return Checkout(top, scratch, inner, commit[:12], copied=True)


def _commit(name: str) -> tuple[str | None, str]:
    """The commit that a reference names, or else why there is none."""
    arguments = "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
    try:
        return _git(Path.cwd(), "rev-parse", *arguments), ""
    except BadInput as error:
        return None, str(error) or "git does not know it. A shallow clone may have to fetch it."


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
