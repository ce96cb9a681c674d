"""Simulators that are optional installs: Atari, EnvPool and MuJoCo."""

import difflib
import importlib
import warnings
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from rollbench.core.errors import BadInput

_FRAME_SKIP = 4


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise BadInput(
            f"this environment needs the {extra} extra ({error}): "
            f'run pip install ".[{extra}]" in a clone of rollbench'
        ) from None


def require_for(spec: EnvSpec) -> None:
    if str(spec.entry_point).startswith("gymnasium.envs.mujoco"):
        require("mujoco", "mujoco")
        require("imageio", "mujoco")


@dataclass(frozen=True)
class Atari:
    """`ALE/Game-v5` as stacks of four 84×84 grey frames, skipping four. Rewards are the score's."""

    name: str

    def frames_per_sample(self, kwargs: dict[str, Any]) -> int:
        return int(kwargs.get("frameskip", _FRAME_SKIP))

    def make(self, kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
        require("ale_py", "atari")
        require("cv2", "atari").setNumThreads(1)
        env = gym.make(self.name, **{"disable_env_checker": True, **kwargs, "frameskip": 1})
        env = gym.wrappers.AtariPreprocessing(env, frame_skip=self.frames_per_sample(kwargs))
        return gym.wrappers.FrameStackObservation(env, 4)

    def make_native(self, count: int, kwargs: dict[str, Any]) -> gym.vector.VectorEnv:
        require("ale_py", "atari")
        # Left alone, it would start a thread for every core of the machine, in every actor.
        # It would also clip rewards and press FIRE after each reset, which `make` does not.
        options = {"num_threads": 1, "reward_clipping": False, "use_fire_reset": False, **kwargs}
        return _SeededApart(gym.make_vec(self.name, count, "vector_entry_point", **options))


@dataclass(frozen=True)
class EnvPool:
    """`envpool:Id`."""

    name: str

    def frames_per_sample(self, kwargs: dict[str, Any]) -> int:
        """More than 1 for Atari alone: a physics engine's sub-steps are not frames."""
        config = self._module().make_spec(self.name, **kwargs).config
        return int(config.frame_skip) if hasattr(config, "stack_num") else 1

    def make(self, kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
        raise BadInput("EnvPool makes vector envs: use --vectorization native")

    def make_native(self, count: int, kwargs: dict[str, Any]) -> gym.vector.VectorEnv:
        return _Pool(self._module(), self.name, {"num_threads": 1, **kwargs, "num_envs": count})

    def _module(self) -> ModuleType:
        envpool = require("envpool", "envpool")
        if self.name not in (known := envpool.list_all_envs()):
            near = ", ".join(difflib.get_close_matches(self.name, known))
            hint = f"; the nearest ids are {near}" if near else ""
            raise BadInput(f"EnvPool has no {self.name}{hint}")
        return envpool


def _seeds(seed: int, count: int) -> Any:
    """Both libraries would use seed + i, which lets two actors' ranges overlap."""
    return (np.random.SeedSequence(seed).generate_state(count) >> 1).astype(np.int64)


class _SeededApart(gym.vector.VectorWrapper):
    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        each = None if seed is None else _seeds(seed, self.num_envs)
        return self.env.reset(seed=each, options=options)


class _Pool(gym.vector.VectorEnv):
    """EnvPool takes its seeds when it is made, so a seeded reset makes it again."""

    def __init__(self, envpool: ModuleType, name: str, options: dict[str, Any]) -> None:
        self._recipe = partial(envpool.make, name, "gymnasium", **options)
        self._make()
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = options["num_envs"]

    def _make(self, **seeds: list[int]) -> None:
        with warnings.catch_warnings(action="ignore"):  # about its own float64 bounds
            self._pool = self._recipe(**seeds)
            self.single_observation_space = self._pool.single_observation_space
            self.single_action_space = self._pool.single_action_space

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._pool.close()
            self._make(env_seed=_seeds(seed, self.num_envs).tolist())
        return self._pool.reset()

    def step(self, actions: Any) -> Any:
        return self._pool.step(actions)

    def close_extras(self, **kwargs: Any) -> None:
        self._pool.close()
