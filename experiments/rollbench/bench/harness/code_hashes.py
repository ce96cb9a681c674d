"""Identifies the user's code that a run measures, by a hash of each file."""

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
    """Of the files that `settings` name, those `loaded`, and the local modules that they import.

    Imports are read from the source, since a network is loaded only where it runs, and an env may
    import in `step`. A file is named within its package, so the code may move to another folder.
    """
    specs = [settings.env, settings.algo, settings.network or ""]
    specs += [parse_call(each).target for each in settings.wrapper]
    named = [spec.rpartition(":")[0] for spec in specs if names_a_file(spec)]
    waiting = [Path(file) for file in (*named, *loaded)]
    sources: dict[Path, bytes] = {}
    while waiting:
        with suppress(OSError, SyntaxError, ValueError):  # whoever loads it will say so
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
    """A file that comes or goes is not counted: the one that imports it has changed."""
    return [name for name in now if then.get(name, now[name]) != now[name]]


def _root(file: Path) -> Path:
    outside = (folder for folder in file.parents if not (folder / "__init__.py").is_file())
    return next(outside, file.parent)


def _imported(file: Path, source: ast.Module) -> Iterator[Path]:
    """Every place where a module that `file` imports could be. Most hold nothing."""
    beside = [file.parent, _root(file)]
    yield from _modules(beside[1], file.relative_to(beside[1]).parts[:-1])  # its own packages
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
