"""Where a user's network is defined. Only loading it imports torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from rollbench.core.errors import BadInput
from rollbench.core.user_files import import_file


class Carried(Protocol):
    """Code that travels to other hosts."""

    def locate(self, file: Path) -> Path: ...


@dataclass(frozen=True)
class NetworkSource:
    file: str  # absolute
    name: str
    bundle: Carried | None = None

    @classmethod
    def resolve(cls, argument: str) -> "NetworkSource":
        where, _, name = argument.rpartition(":")
        if not where.endswith(".py") or not name:
            raise BadInput(
                f"--network takes a file and a class or function in it, as in net.py:MyNet "
                f"(got {argument!r})"
            )
        try:
            file = Path(where).expanduser().resolve()
            found = file.is_file()
        except (OSError, ValueError, RuntimeError):
            found = False
        if not found:
            raise BadInput(f"--network: there is no file {where}")
        return cls(str(file), name)

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.name}"

    def load(self) -> Callable[..., Any]:
        file = self.bundle.locate(Path(self.file)) if self.bundle else Path(self.file)
        factory: Callable[..., Any] | None = getattr(import_file(file), self.name, None)
        if not callable(factory):
            raise BadInput(f"--network: {self.file} has no class or function named {self.name!r}")
        return factory
