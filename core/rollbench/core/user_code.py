"""A class or a function in a user's file, named as file.py:name."""

import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from rollbench.core.bundle import Bundle
from rollbench.core.errors import BadInput


def names_a_file(argument: str) -> bool:
    return argument.rpartition(":")[0].endswith(".py")


@dataclass(frozen=True)
class UserCode:
    file: str  # absolute
    name: str
    bundle: Bundle | None = None

    @classmethod
    def resolve(cls, argument: str, option: str) -> "UserCode":
        where, _, name = argument.rpartition(":")
        if argument.endswith(".py"):
            raise BadInput(f"{option}: name the class or function in the file too: {argument}:Name")
        if not names_a_file(argument) or not name:
            raise BadInput(
                f"{option} takes a file and a class or function in it, as in file.py:Name "
                f"(got {argument!r})"
            )
        if not os.path.isfile(file := os.path.expanduser(where)):  # noqa: PTH111, PTH113
            raise BadInput(f"{option}: there is no file {where}")
        return cls(str(Path(file).resolve()), name)

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.name}"

    def shipped(self) -> "UserCode":
        """The same, carrying its code for hosts that do not have it."""
        return replace(self, bundle=Bundle.beside(Path(self.file)))

    def load(self) -> Callable[..., Any]:
        file = self.bundle.locate(Path(self.file)) if self.bundle else Path(self.file)
        target: Callable[..., Any] | None = getattr(_import_file(file), self.name, None)
        if not callable(target):
            raise BadInput(f"{self.file} has no class or function named {self.name!r}")
        return target


def _import_file(file: Path) -> ModuleType:
    """Runs it once in a process. It may import the files beside it."""
    # Named after the whole path, so that a user's `random.py` or two `env.py`s clash with nothing.
    name = "rollbench_env_" + hashlib.sha256(bytes(file)).hexdigest()[:16]
    if name not in sys.modules:
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
