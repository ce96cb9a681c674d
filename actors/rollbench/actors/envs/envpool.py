"""Creates EnvPool envs, which exist only as vector envs."""

import difflib
import warnings
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from rollbench.actors.envs.adapter import Adapter, Env, VectorEnv, require, separate_seeds
from rollbench.core.errors import BadInput


@dataclass(frozen=True)
class EnvPool(Adapter):
    """Creates the env that the user names as `envpool:Id`."""

    name: str

    def frames_per_sample(self, kwargs: dict[str, Any]) -> int:
        """Return the frame skip for Atari, and otherwise 1: physics sub-steps are not frames."""
        config = self._module().make_spec(self.name, **kwargs).config
        return int(config.frame_skip) if hasattr(config, "stack_num") else 1

    def make(self, kwargs: dict[str, Any]) -> Env:
        raise BadInput("EnvPool makes vector envs: use --vectorization native")

    def make_native(self, count: int, kwargs: dict[str, Any]) -> VectorEnv:
        pool = _Pool(self._module(), self.name, {"num_threads": 1, **kwargs, "num_envs": count})
        hides_the_score = kwargs.get("episodic_life") or kwargs.get("reward_clip")
        return _ScoredGames(pool) if hides_the_score else pool

    def _module(self) -> ModuleType:
        envpool = require("envpool", "envpool")
        if self.name not in (known := envpool.list_all_envs()):
            near = ", ".join(difflib.get_close_matches(self.name, known))
            hint = f"; the nearest ids are {near}" if near else ""
            raise BadInput(f"EnvPool has no env named {self.name}{hint}")
        return envpool


class _Pool(gym.vector.VectorEnv):
    """An EnvPool pool with Gymnasium's vector API.

    EnvPool accepts seeds only at construction, so a reset with a seed rebuilds the pool.
    """

    def __init__(self, envpool: ModuleType, name: str, options: dict[str, Any]) -> None:
        self._recipe = partial(envpool.make, name, "gymnasium", **options)
        self._make()
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = options["num_envs"]

    def _make(self, **seeds: list[int]) -> None:
        with warnings.catch_warnings(action="ignore"):  # EnvPool warns about its float64 bounds
            self._pool = self._recipe(**seeds)
            self.single_observation_space = self._pool.single_observation_space
            self.single_action_space = self._pool.single_action_space

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._pool.close()
            self._make(env_seed=separate_seeds(seed, self.num_envs).tolist())
        return self._pool.reset()

    def step(self, actions: Any) -> Any:
        return self._pool.step(actions)

    def close_extras(self, **kwargs: Any) -> None:
        self._pool.close()


class _ScoredGames(gym.vector.VectorWrapper):
    """Records each Atari game's score from the unclipped rewards that EnvPool puts in `info`."""

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        self._scores = np.zeros(self.num_envs)
        return self.env.reset(seed=seed)

    def step(self, actions: Any) -> Any:
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        scores, over = self._scores + info["reward"], info["terminated"].astype(bool) | truncated
        self._scores = np.where(over, 0, scores)
        info = {**info, "episode": {"r": scores}, "_episode": over}
        return obs, rewards, terminated, truncated, info
