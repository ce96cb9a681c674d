"""Imports a user's class or function, given as file.py:name or as package.module:name."""

import hashlib
import importlib
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import rollbench
from rollbench.core.errors import BadInput
from rollbench.core.user_code.bundle import Bundle


def names_a_file(argument: str) -> bool:
    return argument.rpartition(":")[0].endswith(".py")


@dataclass(frozen=True)
class UserCode:
    """A reference to a user's class or function, which any process of a run can import."""

    file: str  # an absolute path, or a module's name
    name: str
    bundle: Bundle | None = None
    import_folder: str | None = None  # the folder to import the module from; None if installed

    @classmethod
    def resolve(cls, argument: str, option: str) -> "UserCode":
        """Parse `file.py:Name` and check that the file exists. Errors name the flag `option`."""
        where, _, name = argument.rpartition(":")
        if argument.endswith(".py"):
            raise BadInput(
                f"{option}: name the class or function in the file too, as in {argument}:Name"
            )
        if not names_a_file(argument) or not name:
            raise BadInput(
                f"{option} takes a file and a class or function in it, as in file.py:Name "
                f"(got {argument!r})"
            )
        if not os.path.isfile(file := os.path.expanduser(where)):  # noqa: PTH111, PTH113
            raise BadInput(f"{option}: there is no file {where}")
        return cls(str(Path(file).resolve()), name)

    @classmethod
    def resolve_any(cls, argument: str, option: str) -> "UserCode":
        """Parse `file.py:Name` or `module:Name`, without importing anything.

        The module may be installed, or in the working folder.
        """
        if argument.endswith(".py") or names_a_file(argument):
            return cls.resolve(argument, option)
        module, _, name = argument.rpartition(":")
        spec = PathFinder.find_spec(module.partition(".")[0], [*sys.path, str(Path.cwd())])
        places = spec and (list(spec.submodule_search_locations or ()) or [str(spec.origin)])
        own = places and not is_installed(place := Path(places[0]).resolve())
        return cls(module, name, import_folder=str(place.parent) if own else None)

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.name}"

    @property
    def root(self) -> Path | None:
        """The folder that contains the code's file or top-level package, or None if installed."""
        if self.file.endswith(".py"):
            return _root(Path(self.file))
        return Path(self.import_folder) if self.import_folder else None

    def shipped(self) -> "UserCode":
        """Return a copy that includes the source files, for hosts that do not have them."""
        return replace(self, bundle=Bundle.of_code(self.root) if self.root else None)

    def located(self, path: str | Path) -> Path:
        return self.bundle.locate(Path(path)) if self.bundle else Path(path)

    def module(self) -> ModuleType:
        """Import the user's module and return it. Its code runs only once in each process."""
        with without_arguments():
            if self.file.endswith(".py"):
                return _import_file(self.located(self.file))
            if self.import_folder and (root := str(self.located(self.import_folder))):  # noqa: SIM102
                # An unpacked bundle must shadow any outdated copy on this host.
                if root not in sys.path:
                    sys.path.insert(len(sys.path) if root == self.import_folder else 0, root)
            return importlib.import_module(self.file)

    def load(self) -> Callable[..., Any]:
        target: Callable[..., Any] | None = getattr(self.module(), self.name, None)
        if not callable(target):
            raise BadInput(f"{self.file} has no class or function named {self.name!r}")
        return target


@contextmanager
def without_arguments() -> Iterator[None]:
    """Hide rollbench's command-line arguments from user code that parses `sys.argv`."""
    arguments, sys.argv = sys.argv, sys.argv[:1]
    try:
        yield
    finally:
        sys.argv = arguments


def is_installed(path: Path) -> bool:
    """Return whether a path belongs to Python itself, to an installed package or to rollbench."""
    elsewhere = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(elsewhere) or any(map(path.is_relative_to, _installed_folders()))


@cache
def _installed_folders() -> list[Path]:
    paths = sysconfig.get_paths()
    folders = [paths[name] for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), *rollbench.__path__]
    return [Path(folder).resolve() for folder in folders]


def _root(file: Path) -> Path:
    return next(folder for folder in file.parents if not (folder / "__init__.py").is_file())


@cache
def _import_file(file: Path) -> ModuleType:
    """Import a Python file, as part of its package if it is in one.

    Its folder is added to `sys.path`, so that it can import the files beside it.
    """
    root = _root(file)
    sys.path.extend(str(f) for f in dict.fromkeys((root, file.parent)) if str(f) not in sys.path)
    importlib.invalidate_caches()
    top, *inner = file.relative_to(root).with_suffix("").parts
    origin = root / top / "__init__.py" if inner else file
    # Prefer the module's own name, so that processes which it spawns can import it too. If that
    # name is taken, as for a `random.py` or a second `env.py`, derive a name from the path.
    if _origin(top) != origin:
        top = "rollbench_env_" + hashlib.sha256(bytes(origin)).hexdigest()[:16]
        if top not in sys.modules:
            _execute(top, origin)
    return importlib.import_module(".".join([top, *inner]).removesuffix(".__init__"))


def _origin(name: str) -> Path | None:
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    else:
        origin = "." not in name and getattr(importlib.util.find_spec(name), "origin", None)
    return Path(origin).resolve() if origin else None


def _execute(name: str, file: Path) -> None:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
