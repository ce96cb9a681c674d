"""Adapts a user's own functional env, which follows no library's API."""

from typing import Any

import gymnasium as gym
import jax

from rollbench.actors.envs.on_jax.functional import FunctionalEnv, Transition
from rollbench.core.errors import Misfit


class Adapted(FunctionalEnv):
    """An env with an `action_space`, `reset(key)` and `step(key, state, action)`."""

    def __init__(self, env: Any) -> None:
        self.inner = env
        if not isinstance(getattr(env, "action_space", None), gym.Space):
            raise Misfit("a functional JAX env needs an `action_space` that is a Gymnasium space")
        self.action_space = env.action_space
        self.observation_space = getattr(env, "observation_space", None)

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        result = self.inner.reset(key)
        if type(result) is not tuple or len(result) != 2:
            raise Misfit("reset(key) must return (state, obs)")
        state, obs = result
        if _has_form(state, self.observation_space) and not _has_form(obs, self.observation_space):
            raise Misfit("reset(key) must return (state, obs), and seems to return (obs, state)")
        return state, obs

    def step(self, key: jax.Array, state: Any, action: Any) -> Transition:
        result = self.inner.step(key, state, action)
        if not isinstance(result, tuple) or len(result) != len(Transition._fields):
            raise Misfit(
                "step(key, state, action) must return (state, obs, reward, terminated, truncated)"
            )
        return Transition(*result)


def _has_form(value: Any, space: gym.Space[Any] | None) -> bool:
    """Return whether a value has a Dict space's keys, or another space's shape."""
    if isinstance(space, gym.spaces.Dict):
        return isinstance(value, dict) and value.keys() == space.spaces.keys()
    return space is not None and hasattr(value, "shape") and value.shape == space.shape
