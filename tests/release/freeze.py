"""Freezes a release: `python -m tests.release.freeze COMMIT` fills tests/release/COMMIT."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SOURCES = ("core", "actors", "learner", "engine", "experiments", "services", "proto")

# The release runs under a neutral host name, so that no file has to be edited to hide the real one.
ANONYMOUS = ["unshare", "--map-root-user", "--uts", "sh", "-c", 'hostname localhost && "$@"', "-"]


def freeze(commit):
    name = _git("rev-parse", "--short=7", f"{commit}^{{commit}}").decode().strip()
    if (HERE / name).exists():
        sys.exit(f"{HERE / name} exists, and a frozen release is never rewritten")
    with tempfile.TemporaryDirectory() as temporary:
        code, files = Path(temporary, "code").resolve(), Path(temporary, "files").resolve()
        code.mkdir()
        files.mkdir()
        subprocess.run(["tar", "-x", "-C", code], input=_git("archive", name), check=True)
        path = os.pathsep.join([*(str(code / source) for source in SOURCES), str(ROOT)])
        command = [*ANONYMOUS, sys.executable, "-m", "tests.release.write", code]
        subprocess.run(command, cwd=files, env=os.environ | {"PYTHONPATH": path}, check=True)

        for proto in code.glob("proto/**/*.proto"):
            copy = files / proto.relative_to(code)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(proto, copy)
        _drop_bulk(files)
        _replace_paths(files, {code: "/release", files: "/data", sys.prefix: "/venv"})
        _check_anonymous(files, [temporary, ROOT, Path.home(), platform.node()])
        shutil.copytree(files, HERE / name, ignore=shutil.ignore_patterns("__pycache__"))
    print(f"Commit {HERE / name}")


def _git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT)


def _drop_bulk(files):
    """Removes what rollbench never reads back. The service does read its runs' pages."""
    for pattern in ("*/report.html", "profile/*.pstats", "profile/*.txt", "service/*.lock"):
        for file in files.glob(pattern):
            file.unlink()


def _replace_paths(files, replacements):
    for file in [*files.rglob("*.json"), *files.rglob("*.log")]:
        text = file.read_text()
        for real, neutral in replacements.items():
            text = text.replace(f"{real}/", f"{neutral}/")
        file.write_text(text.replace(f"{Path(os.__file__).parent}/", "/python/"))


def _check_anonymous(files, secrets):
    words = "|".join(re.escape(str(each)) for each in secrets if each != "localhost")
    for file in files.rglob("*"):
        if file.is_file() and (found := re.search(rf"""(^|["\s])({words})["/\s]""", _text(file))):
            sys.exit(f"{file.relative_to(files)} gives this machine away: {found[2]}")


def _text(file):
    if file.suffix != ".npz":
        return file.read_bytes().decode(errors="replace")
    with np.load(file) as arrays:  # NumPy stores text as UTF-32, which a search of bytes misses
        return "\n".join(str(each) for each in arrays.values() if each.dtype.kind == "U")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    freeze(sys.argv[1])
