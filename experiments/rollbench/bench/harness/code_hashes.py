"""Hashes the user's source files, so that a result records which code it measured."""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from rollbench.config.settings import SharedOptions
from rollbench.core.user_code.calls import parse_call
from rollbench.core.user_code.loading import names_a_file


def code_hashes(settings: SharedOptions, loaded: Iterable[str] = ()) -> dict[str, str]:
    """Return a hash of each of the user's source files, by file name.

    This covers the files that `settings` name, the files in `loaded`, and the local modules that
    any of them import. Imports are found by parsing the source, because a network is loaded only in
    the process that runs it, and an env may import inside `step`. Names are relative to the file's
    package, so moving the code to another folder changes nothing.
    """
    specs = [settings.env, settings.algo, settings.network or ""]
    specs += [parse_call(each).target for each in settings.wrapper]
    named = [spec.rpartition(":")[0] for spec in specs if names_a_file(spec)]
    waiting = [Path(file) for file in (*named, *loaded)]
    sources: dict[Path, bytes] = {}
    while waiting:
        # A file that cannot be read or parsed is reported when it is loaded.
        with suppress(OSError, SyntaxError, ValueError):
            if (file := waiting.pop().resolve()) not in sources:
                sources[file] = file.read_bytes()
                waiting += _imported(file, ast.parse(sources[file]))
    by_name = defaultdict(list)  # two folders may each have a model.py
    for file, source in sources.items():
        by_name[str(file.relative_to(_root(file)))].append(source)
    return {
        name: hashlib.sha256(b"".join(sorted(by_name[name]))).hexdigest()[:16]
        for name in sorted(by_name)
    }


def changed(then: dict[str, str], now: dict[str, str]) -> list[str]:
    """List the files that are in both sets of hashes and whose contents differ.

    An added or removed file is not listed, because the file that imports it has changed too.
    """
    return [name for name in now if then.get(name, now[name]) != now[name]]


def _root(file: Path) -> Path:
    """Return the folder that must be on `sys.path` for this file to be imported."""
    outside = (folder for folder in file.parents if not (folder / "__init__.py").is_file())
    return next(outside, file.parent)


def _imported(file: Path, source: ast.Module) -> Iterator[Path]:
    """Yield every local path where a module that `file` imports could be. Most do not exist."""
    beside = [file.parent, _root(file)]
    # The packages that contain the file.
    yield from _modules(beside[1], file.relative_to(beside[1]).parts[:-1])
    for node in ast.walk(source):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
            for folder in file.parents[level - 1 : level] if level else beside:
                for each in node.names:
                    yield from _modules(folder, f"{module}.{each.name}".strip(".").split("."))


def _modules(folder: Path, parts: Iterable[str]) -> Iterator[Path]:
    for part in parts:
        yield folder / f"{part}.py"
        folder /= part
        yield folder / "__init__.py"
