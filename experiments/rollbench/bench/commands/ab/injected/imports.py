"""Redirects a process's imports of the user's project to the version under test."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

TYPE_CHECKING = False  # Importing `typing` would slow the start of every child process.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any


def moved(path: str, moves: dict[str, str]) -> str:
    """Return the path that corresponds to `path` in the version under test.

    `moves` maps folders to their replacements. The innermost folder that contains the path applies.
    """
    real = Path(path).resolve()
    for folder in (real, *real.parents):
        if str(folder) in moves:
            target = Path(moves[str(folder)], real.relative_to(folder))
            return path if target == real else str(target)
        if folder.name in ("site-packages", "dist-packages"):
            break  # A virtual environment may lie within the project, but both versions share it.
    return path


class Redirector:
    """An import hook that loads the project's modules from the version under test.

    It redirects both `sys.path` entries and the modules that editable installs find.
    """

    def __init__(self, moves: dict[str, str]) -> None:
        self._moves = moves
        self._searching: set[str] = set()

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.path_hooks.insert(0, self._finder_for)
        sys.path_importer_cache.clear()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._searching:  # Another finder has passed the search back to this one.
            return None
        self._searching.add(name)
        try:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :]
            specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._searching.discard(name)
        if spec is None or spec.origin is None or not spec.has_location:
            return spec
        own = moved(spec.origin, self._moves)
        if own == spec.origin:
            return spec
        if not Path(own).exists():
            raise ModuleNotFoundError(f"No module named {name!r} in this version", name=name)
        return importlib.util.spec_from_file_location(name, own)

    def _finder_for(self, entry: str) -> Any:
        own = moved(entry, self._moves)
        if own == entry:
            raise ImportError  # This tells Python to ask the next hook.
        for hook in sys.path_hooks[sys.path_hooks.index(self._finder_for) + 1 :]:
            try:
                return hook(own)
            except ImportError:
                continue
        return None  # This version has no such folder.


def run_hidden_sitecustomize(folder: str) -> None:
    """Run the user's or the system's own `sitecustomize`, which the one in `folder` shadows."""
    spec = PathFinder.find_spec("sitecustomize", [each for each in sys.path if each != folder])
    if spec and spec.loader:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
