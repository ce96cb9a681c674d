"""A class or a function in the user's file. With a `num_envs` parameter it makes a vector env."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from rollbench.actors.envs.adapter import Adapter, Env, VectorEnv
from rollbench.core.errors import BadInput


@dataclass(frozen=True)
class Factory(Adapter):
    name: str
    target: Callable[..., Any]

    @property
    def has_native(self) -> bool:
        return "num_envs" in inspect.signature(self.target).parameters

    def make(self, kwargs: dict[str, Any]) -> Env:
        if self.has_native:
            raise BadInput(f"{self.name} makes a vector env: use --vectorization native")
        env = self.target(**kwargs)
        if not isinstance(env, gym.Env):
            raise BadInput(
                f"{self.name} gave a {type(env).__name__}, not a gymnasium.Env. "
                "The class or factory of a vector env needs a num_envs parameter."
            )
        return env

    def make_native(self, count: int, kwargs: dict[str, Any]) -> VectorEnv:
        envs = self.target(num_envs=count, **kwargs)
        if not isinstance(envs, VectorEnv):
            raise BadInput(
                f"{self.name} takes num_envs, but gave a {type(envs).__name__}, "
                "not a gymnasium.vector.VectorEnv"
            )
        if envs.num_envs != count:
            raise BadInput(f"{self.name} made {envs.num_envs} envs for num_envs={count}")
        return envs
