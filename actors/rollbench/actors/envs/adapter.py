"""What rollbench needs of a way to make envs."""

from typing import Any, Protocol

import gymnasium as gym

Env = gym.Env[Any, Any]
VectorEnv = gym.vector.VectorEnv


class Adapter(Protocol):
    """Makes one kind of env behind Gymnasium's interface, from the user's --env-kwargs."""

    @property
    def has_native(self) -> bool:
        """Whether it has a vector env of its own."""
        return True

    def make(self, kwargs: dict[str, Any]) -> Env: ...

    def make_native(self, count: int, kwargs: dict[str, Any]) -> VectorEnv: ...

    def frames_per_sample(self, kwargs: dict[str, Any]) -> int:
        return 1
