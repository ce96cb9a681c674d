"""Packs the user's code and data files, to send them to cluster hosts that do not have them."""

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
# A folder that contains one of these is a virtual environment, a run's output or a service's state,
# and is not sent.
_SKIP_MARKERS = ("pyvenv.cfg", "conda-meta", "result.json", "runs.sqlite")


@dataclass(frozen=True)
class Bundle:
    """An in-memory copy of a folder's files, which another host can unpack."""

    folder: Path
    files: tuple[tuple[str, bytes], ...]  # relative path, content

    @classmethod
    def of_code(cls, folder: Path) -> "Bundle":
        """Bundle the Python modules and packages in a folder. Raise `BadInput` if too large."""
        if bundle := cls._within_limits(folder, _modules(folder)):
            return bundle
        raise BadInput(
            f"the Python files in {folder} exceed {_LIMIT}, too much to send to the cluster. "
            "Move your code to a folder of its own, or install it on every host."
        )

    @classmethod
    def with_data(cls, folder: Path, working_folder: Path) -> "Bundle":
        """Bundle the user's code together with the data files near it.

        This takes the first of these that fits the size limit: the whole working folder, if it
        contains the code; the whole folder of the code; only the Python files in that folder.
        """
        for each in [working_folder] * folder.is_relative_to(working_folder) + [folder]:
            if bundle := cls._within_limits(each, _files_to_send(each)):
                log.info("Sending the %d files of %s to the cluster", len(bundle.files), each)
                return bundle
        log.warning(
            "%s contains over %s, so only its Python files are sent to the cluster. Copy any data "
            "files that the env reads to every host yourself.",
            *(folder, _LIMIT),
        )
        return cls.of_code(folder)

    def locate(self, path: Path) -> Path:
        """Return where a bundled path is on this host, unpacking the bundle if necessary.

        The path is unchanged if this host already has identical files there.
        """
        inside = path.is_relative_to(self.folder)
        return _unpacked(self) / path.relative_to(self.folder) if inside else path

    @classmethod
    def _within_limits(cls, folder: Path, paths: Iterator[Path]) -> "Bundle | None":
        files: list[tuple[str, bytes]] = []
        size = 0
        for path in paths:
            with suppress(OSError):  # skip an unreadable file, which the env could not read either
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


def _files_to_send(folder: Path) -> Iterator[Path]:
    """List the files to send to other hosts.

    Skips hidden files, caches, symlinked folders, virtual environments and run folders.
    """
    for path in folder.glob("[!.]*"):
        with suppress(OSError):
            if path.is_file():
                yield path
            elif path.name != "__pycache__" and not path.is_symlink():  # noqa: SIM102
                if not any((path / mark).exists() for mark in _SKIP_MARKERS):
                    yield from _files_to_send(path)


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
        (copy / name).chmod(0o700)  # the file may be a simulator's executable
    return copy
