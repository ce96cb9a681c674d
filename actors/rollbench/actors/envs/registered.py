"""Creates envs from an id in Gymnasium's registry."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rollbench.actors.envs.adapter import Adapter, Env, VectorEnv, require


@dataclass(frozen=True)
class Registered(Adapter):
    spec: EnvSpec

    has_plain = True

    def __post_init__(self) -> None:
        if str(self.spec.entry_point).startswith("gymnasium.envs.mujoco"):
            require("mujoco", "mujoco")
            require("imageio", "mujoco")

    @property
    def has_native(self) -> bool:
        return self.spec.vector_entry_point is not None and not self.spec.additional_wrappers

    def make(self, kwargs: dict[str, Any]) -> Env:
        return gym.make(self.spec, **{"disable_env_checker": True, **kwargs})

    def make_native(self, count: int, kwargs: dict[str, Any]) -> VectorEnv:
        return gym.make_vec(self.spec, count, "vector_entry_point", **kwargs)
