"""What rollbench needs of a way to make envs, and what those ways have in common."""

import importlib
from types import ModuleType
from typing import Any, ClassVar, Protocol

import gymnasium as gym
import numpy as np

from rollbench.core.errors import BadInput

Env = gym.Env[Any, Any]
VectorEnv = gym.vector.VectorEnv


class Adapter(Protocol):
    """Makes one kind of env from the user's --env-kwargs, in any API that `apis.adopt` knows."""

    has_plain: ClassVar[bool] = False  # whether one with a vector env can make a single env too

    @property
    def has_native(self) -> bool:
        """Whether it has a vector env of its own, of any size."""
        return True

    def make(self, kwargs: dict[str, Any]) -> object: ...

    def make_native(self, count: int, kwargs: dict[str, Any]) -> object: ...

    def frames_per_sample(self, kwargs: dict[str, Any]) -> int:
        return 1


def require(module: str, extra: str) -> ModuleType:
    """Imports a simulator that is an optional install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise BadInput(
            f"this environment needs the {extra} extra ({error}): "
            f'run pip install ".[{extra}]" in a clone of rollbench'
        ) from None


def separate_seeds(seed: int, count: int) -> Any:
    """ALE and EnvPool would use seed + i, which lets two actors' ranges overlap."""
    return (np.random.SeedSequence(seed).generate_state(count) >> 1).astype(np.int64)
