"""Adapts Brax's envs, and those that follow its API."""

from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from rollbench.actors.envs.on_jax.functional import FunctionalEnv, Transition
from rollbench.core.errors import BadInput

_EPISODE_LENGTH = 1000  # Brax's own default


def make(envs: Any, name: str, kwargs: dict[str, Any]) -> FunctionalEnv:
    """Create a registered env. It takes `episode_length`, `action_repeat` and its own arguments."""
    try:
        return Adapted(envs.create(name, **kwargs, auto_reset=False))
    except KeyError as error:
        if error.args != (name,):
            raise
        raise BadInput(
            f"brax has no env named {name!r}. Its names are in lower case, such as ant or hopper."
        ) from None


class Adapted(FunctionalEnv):
    """Actions range from −1 to 1, as in Brax's own trainers.

    An env without Brax's episode wrapper is truncated after 1,000 steps. Every episode begins with
    a real reset, whereas Brax's autoreset wrapper reuses the first episode's start.
    """

    def __init__(self, env: Any) -> None:
        self.inner = env
        self.action_space = gym.spaces.Box(-1, 1, (env.action_size,), np.float32)

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        state = self.inner.reset(key)
        return (state, jnp.int32(0)), _for_policy(state.obs)

    def step(self, key: jax.Array, state: Any, action: Any) -> Transition:
        inner, age = self.inner.step(state[0], action), state[1] + 1
        if "truncation" in inner.info:
            truncated = inner.info["truncation"] != 0
            terminated = (inner.done != 0) & ~truncated
        else:
            terminated, truncated = inner.done != 0, age >= _EPISODE_LENGTH
        return Transition((inner, age), _for_policy(inner.obs), inner.reward, terminated, truncated)


def _for_policy(obs: Any) -> Any:
    """Leave out the privileged observation that some envs give beside `state`, for a critic."""
    return obs["state"] if isinstance(obs, dict) and "privileged_state" in obs else obs
