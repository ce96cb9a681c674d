"""Adapts the envs of gymnax 0.0.9 and 1.x, and those that follow its API."""

from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from rollbench.actors.envs.on_jax.functional import FunctionalEnv, Transition, check_id


def make(gymnax: Any, name: str, kwargs: dict[str, Any]) -> FunctionalEnv:
    """Create a registered env. The argument `params` replaces fields of its `EnvParams`."""
    check_id("gymnax", name, gymnax.registered_envs)
    env, params = gymnax.make(name, **{key: v for key, v in kwargs.items() if key != "params"})
    return Adapted(env, params.replace(**kwargs.get("params", {})))


class Adapted(FunctionalEnv):
    def __init__(self, env: Any, params: Any = None) -> None:
        self.inner = env
        self._params = env.default_params if params is None else params
        self.observation_space = _gym_space(env.observation_space(self._params))
        self.action_space = _gym_space(env.action_space(self._params))

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        obs, state = self.inner.reset(key, self._params)
        return state, obs

    def step(self, key: jax.Array, state: Any, action: Any) -> Transition:
        if not hasattr(type(self.inner), "step_env"):
            return self._step_wrapper(key, state, action)
        # Unlike `step`, `step_env` does not reset, so it gives the true final observation.
        obs, state, reward, done, _ = self.inner.step_env(key, state, action, self._params)
        if hasattr(self.inner, "is_truncated"):
            return Transition(
                state, obs, reward, done, self.inner.is_truncated(state, self._params)
            )
        # Before gymnax 1.0, `done` includes the time limit.
        limit = getattr(self._params, "max_steps_in_episode", jnp.inf)
        out_of_time = jnp.logical_and(done, getattr(state, "time", 0) >= limit)
        return Transition(state, obs, reward, jnp.logical_and(done, ~out_of_time), out_of_time)

    def _step_wrapper(self, key: jax.Array, state: Any, action: Any) -> Transition:
        """Step a wrapper, whose changes the inner env's `step_env` would bypass.

        Before gymnax 1.0 a wrapper hides the final observation, so every end is a termination.
        """
        obs, state, reward, *flags, info = self.inner.step(key, state, action, self._params)
        terminated, truncated = flags if len(flags) == 2 else (*flags, False)
        return Transition(state, info.get("final_observation", obs), reward, terminated, truncated)


def _gym_space(space: Any) -> gym.Space[Any]:
    if isinstance(children := getattr(space, "spaces", None), dict):
        return gym.spaces.Dict({name: _gym_space(each) for name, each in children.items()})
    if children is not None:
        return gym.spaces.Tuple([_gym_space(each) for each in children])
    if hasattr(space, "n"):
        return gym.spaces.Discrete(int(space.n))
    dtype: Any = np.dtype(space.dtype)
    low, high = (np.full(space.shape, bound, dtype) for bound in (space.low, space.high))
    return gym.spaces.Box(low, high, dtype=dtype)
