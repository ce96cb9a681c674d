"""What rollbench needs of a way to make envs."""

from typing import Any, Protocol

import gymnasium as gym

Env = gym.Env[Any, Any]
VectorEnv = gym.vector.VectorEnv


class Adapter(Protocol):
    """Makes one kind of env from the user's --env-kwargs, in any API that `apis.adopt` knows."""

    @property
    def has_native(self) -> bool:
        """Whether it has a vector env of its own, of any size."""
        return True

    @property
    def has_plain(self) -> bool:
        """Whether one with a vector env can make a single env too."""
        return False

    def make(self, kwargs: dict[str, Any]) -> object: ...

    def make_native(self, count: int, kwargs: dict[str, Any]) -> object: ...

    def frames_per_sample(self, kwargs: dict[str, Any]) -> int:
        return 1
