"""The user's code and data files, carried to hosts that do not have them."""

import atexit
import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rollbench.core.errors import BadInput

log = logging.getLogger("rollbench")

_MOST_BYTES, _MOST_FILES = 20 * 2**20, 5000
_LIMIT = f"{_MOST_BYTES // 2**20} MiB or {_MOST_FILES:,} files"
# A folder with one of these is a virtual environment, a run's output or a service's state.
_MARKS = ("pyvenv.cfg", "conda-meta", "result.json", "runs.sqlite")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    files: tuple[tuple[str, bytes], ...]  # relative path, content

    @classmethod
    def of_code(cls, folder: Path) -> "Bundle":
        """The modules and packages in the folder."""
        if bundle := cls._within_limits(folder, _modules(folder)):
            return bundle
        raise BadInput(
            f"the Python files in {folder} exceed {_LIMIT}, too much to send to the cluster: "
            "move your file to a folder of its own, or install it there"
        )

    @classmethod
    def with_data(cls, folder: Path, working_folder: Path) -> "Bundle":
        """The working folder if the code's is inside it, or else the code's, or else its code."""
        for each in [working_folder] * folder.is_relative_to(working_folder) + [folder]:
            if bundle := cls._within_limits(each, _everything(each)):
                log.info("Sending the %d files of %s to the cluster", len(bundle.files), each)
                return bundle
        log.warning(
            "%s holds over %s, so only its Python files go to the cluster. Any data that the env "
            "reads must be on every host.",
            *(folder, _LIMIT),
        )
        return cls.of_code(folder)

    def locate(self, path: Path) -> Path:
        """The path itself where this host has the same files, and otherwise an unpacked copy."""
        inside = path.is_relative_to(self.folder)
        return _unpacked(self) / path.relative_to(self.folder) if inside else path

    @classmethod
    def _within_limits(cls, folder: Path, paths: Iterator[Path]) -> "Bundle | None":
        files: list[tuple[str, bytes]] = []
        size = 0
        for path in paths:
            with suppress(OSError):  # what we cannot read, neither can the env
                size += path.stat().st_size
                if size > _MOST_BYTES or len(files) == _MOST_FILES:
                    return None
                files.append((str(path.relative_to(folder)), path.read_bytes()))
        return cls(folder, tuple(sorted(files)))


def _modules(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.suffix == ".py" and path.is_file():
            yield path
        elif not path.is_symlink() and (path / "__init__.py").is_file():
            yield from _modules(path)


def _everything(folder: Path) -> Iterator[Path]:
    """But for hidden files, caches, linked folders and marked ones."""
    for path in folder.glob("[!.]*"):
        with suppress(OSError):
            if path.is_file():
                yield path
            elif path.name != "__pycache__" and not path.is_symlink():  # noqa: SIM102
                if not any((path / mark).exists() for mark in _MARKS):
                    yield from _everything(path)


@cache
def _unpacked(bundle: Bundle) -> Path:
    with suppress(OSError):
        if all((bundle.folder / name).read_bytes() == content for name, content in bundle.files):
            return bundle.folder
    copy = Path(tempfile.mkdtemp(prefix="rollbench-env-"))
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    for name, content in bundle.files:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(content)
        (copy / name).chmod(0o700)  # it may be a simulator's program
    return copy
