"""The user's Python files, carried to hosts that do not have them."""

import atexit
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rollbench.core.errors import BadInput

_MOST_BYTES = 20 * 2**20


@dataclass(frozen=True)
class Bundle:
    files: tuple[tuple[str, bytes], ...]  # relative path, content

    @classmethod
    def beside(cls, file: Path) -> "Bundle":
        """The modules and packages in the file's folder. Data files do not travel."""
        paths = sorted(_modules(file.parent))
        if sum(path.stat().st_size for path in paths) > _MOST_BYTES:
            raise BadInput(
                f"the Python files in {file.parent} exceed {_MOST_BYTES // 2**20} MiB, too much to "
                "send to the cluster: move your file to a folder of its own, or install it there"
            )
        return cls(tuple((str(path.relative_to(file.parent)), path.read_bytes()) for path in paths))

    def locate(self, file: Path) -> Path:
        """The file itself where this host has the same code, and otherwise an unpacked copy."""
        return _folder(self, file.parent) / file.name


def _modules(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.suffix == ".py" and path.is_file():
            yield path
        elif not path.is_symlink() and (path / "__init__.py").is_file():
            yield from _modules(path)


@cache
def _folder(bundle: Bundle, original: Path) -> Path:
    try:
        if all((original / name).read_bytes() == content for name, content in bundle.files):
            return original
    except OSError:
        pass
    copy = Path(tempfile.mkdtemp(prefix="rollbench-env-"))
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    for name, content in bundle.files:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(content)
    return copy
