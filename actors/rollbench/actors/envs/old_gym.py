"""Adapts envs that use the old `gym` API, wholly or in part, to Gymnasium's API."""

import inspect
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils.step_api_compatibility import convert_to_terminated_truncated_step_api

from rollbench.actors.envs.old_numpy import explain_removed_name


class AnyGym(gym.Wrapper[Any, Any, Any, Any]):
    """Gives Gymnasium's API to an env that was written for any version of Gym.

    Shimmy is not used, because each of its wrappers supports one exact version and needs Gym to be
    installed.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env if isinstance(env, gym.Env) else gym.Env())
        self.env = _without_checker(env)
        self.observation_space = converted(env.observation_space)
        self.action_space = converted(env.action_space)
        self._takes_seed = _takes_seed(env)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        try:
            result = self._seeded_reset(seed)
        except AttributeError as error:
            explain_removed_name(error)
            raise
        return result if has_info(result, self.observation_space) else (result, {})

    def step(self, action: Any) -> Any:
        try:
            result: Any = self.env.step(action)
        except AttributeError as error:
            explain_removed_name(error)
            raise
        if isinstance(result, tuple | list) and len(result) == 4:
            info = dict(result[3]) if isinstance(result[3], Mapping) else {}
            return convert_to_terminated_truncated_step_api((result[0], result[1], result[2], info))
        return result

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()

    def _seeded_reset(self, seed: int | None) -> Any:
        env: Any = self.env
        if seed is None:
            return env.reset()
        if self._takes_seed:
            return env.reset(seed=seed)
        if callable(getattr(env, "seed", None)):
            env.seed(seed)
        elif isinstance(env, gym.Env):
            gym.Env.reset(env.unwrapped, seed=seed)
        return env.reset()


def _without_checker(env: Any) -> Any:
    """Return the env without the checker that the old `gym.make` wraps around it.

    The checker only prints warnings, and it crashes under NumPy 2 because it uses `np.bool8`.
    """
    old_wrapper: Any = getattr(sys.modules.get("gym"), "Wrapper", ())
    if not isinstance(env, old_wrapper):
        return env
    if type(env).__name__ == "PassiveEnvChecker":
        return env.env
    env.env = _without_checker(env.env)
    return env


def has_info(result: Any, space: spaces.Space[Any]) -> bool:
    """Return whether `reset()` returned `(obs, info)`, and not a bare two-element observation."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        return False
    if isinstance(space, spaces.Tuple) and len(space) == 2 and isinstance(space[1], spaces.Dict):
        return not isinstance(result[1], Mapping) or result[1].keys() != space[1].keys()
    return isinstance(result[1], Mapping | None)


def converted(space: Any) -> Any:
    """Convert a space from the old `gym.spaces` to its Gymnasium equivalent.

    Spaces are recognised by class name, so Gym need not be installed and imitations work too.
    """
    kinds = () if isinstance(space, spaces.Space) else {c.__name__ for c in type(space).__mro__}
    if "Dict" in kinds:
        return spaces.Dict([(key, converted(each)) for key, each in space.spaces.items()])
    if "Tuple" in kinds:
        return spaces.Tuple(map(converted, space.spaces))
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if kinds and hasattr(space, "low"):
        low, high = (np.full(space.shape, each, space.dtype) for each in (space.low, space.high))
        return spaces.Box(low, high, dtype=space.dtype)
    return space


def _takes_seed(env: Any) -> bool:
    """Return whether the env's `reset` accepts a `seed` argument.

    For a wrapper with `reset(**kwargs)`, the answer is that of the env that it wraps.
    """
    parameters = inspect.signature(env.reset).parameters
    if "seed" in parameters or all(p.kind is not p.VAR_KEYWORD for p in parameters.values()):
        return "seed" in parameters
    inner = getattr(env, "env", None)
    return _takes_seed(inner) if hasattr(inner, "reset") and inner is not env else True
