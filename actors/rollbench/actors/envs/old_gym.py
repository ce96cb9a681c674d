"""Gym's old API, and envs that are only half ported from it."""

import inspect
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils.step_api_compatibility import convert_to_terminated_truncated_step_api


class AnyGym(gym.Wrapper[Any, Any, Any, Any]):
    """Gymnasium's API, for an env of any version of Gym's.

    Shimmy's wrappers each take one exact version, and need Gym to be installed.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env if isinstance(env, gym.Env) else gym.Env())
        self.env = env
        self.observation_space = converted(env.observation_space)
        self.action_space = converted(env.action_space)
        self._takes_seed = _takes_seed(env)
        if "gym" in sys.modules:  # its own checker and envs use names that NumPy 2 dropped
            vars(np).update(bool8=np.bool_, float_=np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        env: Any = self.env
        if seed is None:
            result = env.reset()
        elif self._takes_seed:
            result = env.reset(seed=seed)
        else:
            if callable(getattr(env, "seed", None)):
                env.seed(seed)
            elif isinstance(env, gym.Env):
                gym.Env.reset(env.unwrapped, seed=seed)
            result = env.reset()
        return result if has_info(result, self.observation_space) else (result, {})

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        if isinstance(result, tuple | list) and len(result) == 4:
            info = dict(result[3]) if isinstance(result[3], Mapping) else {}
            return convert_to_terminated_truncated_step_api((result[0], result[1], result[2], info))
        return result

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()


def has_info(result: Any, space: spaces.Space[Any]) -> bool:
    """Whether a reset gave `(obs, info)`, and not an observation that is itself a pair."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        return False
    if isinstance(space, spaces.Tuple) and len(space) == 2 and isinstance(space[1], spaces.Dict):
        return not isinstance(result[1], Mapping) or result[1].keys() != space[1].keys()
    return isinstance(result[1], Mapping | None)


def converted(space: Any) -> Any:
    """One of `gym.spaces` as Gymnasium's. They are known by name, since Gym may be a stand-in."""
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
    """A `reset(**kwargs)` leaves that to the env that it wraps."""
    parameters = inspect.signature(env.reset).parameters
    if "seed" in parameters or all(p.kind is not p.VAR_KEYWORD for p in parameters.values()):
        return "seed" in parameters
    inner = getattr(env, "env", None)
    return _takes_seed(inner) if hasattr(inner, "reset") and inner is not env else True
