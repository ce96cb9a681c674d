"""Creates envs by calling the user's class or function."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rollbench.actors.envs.adapter import Adapter
from rollbench.core.errors import BadInput

COUNTS = ("num_envs", "n_envs")


@dataclass(frozen=True)
class Factory(Adapter):
    """Calls `target` to create an env.

    A target with a `num_envs` or `n_envs` parameter is taken to create a vector env.
    """

    name: str
    target: Callable[..., Any]

    @property
    def has_native(self) -> bool:
        return bool(self._count_name())

    @property
    def takes_device(self) -> bool:
        return "device" in inspect.signature(self.target).parameters

    def make(self, kwargs: dict[str, Any]) -> object:
        if self.has_native:
            raise BadInput(f"{self.name} makes a vector env: use --vectorization native")
        return self.target(**kwargs)

    def make_native(self, count: int, kwargs: dict[str, Any]) -> object:
        if (name := self._count_name()) in kwargs:
            raise BadInput(
                f"rollbench sets {name} itself: remove it from --env-kwargs, and pass "
                "--envs-per-actor instead"
            )
        return self.target(**{name: count}, **kwargs)

    def _count_name(self) -> str:
        return next((n for n in COUNTS if n in inspect.signature(self.target).parameters), "")
