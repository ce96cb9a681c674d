"""Adapts Jumanji's envs. One policy acts for all agents at once, and gets their mean reward."""

import math
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from rollbench.actors.envs.on_jax.functional import FunctionalEnv, Transition, as_dict, check_id
from rollbench.core.data.spaces import MASK


def make(jumanji: Any, name: str, kwargs: dict[str, Any]) -> FunctionalEnv:
    check_id("jumanji", name, jumanji.registered_environments())
    return Adapted(jumanji.make(name, **kwargs))


class Adapted(FunctionalEnv):
    def __init__(self, env: Any) -> None:
        self.inner = env
        self._spec = spec = env.action_spec
        low, high = (np.broadcast_to(bound, spec.shape) for bound in (spec.minimum, spec.maximum))
        counts = high - low + 1
        _, obs = jax.eval_shape(self.reset, jax.random.PRNGKey(0))
        mask_shape = obs[MASK].shape if isinstance(obs, dict) and MASK in obs else None
        # Some masks allow whole combinations, such as a row and a column in Minesweeper. Such an
        # action becomes one choice among all the combinations.
        is_joint = counts.ndim == 1 and mask_shape == tuple(counts.tolist())
        self._joint = mask_shape if is_joint else None
        if self._joint:
            self.action_space = gym.spaces.Discrete(math.prod(self._joint))
        elif np.dtype(spec.dtype).kind == "f":
            self.action_space = gym.spaces.Box(low.astype(np.float32), high.astype(np.float32))
        elif spec.shape:
            self.action_space = gym.spaces.MultiDiscrete(counts, start=low)
        else:
            self.action_space = gym.spaces.Discrete(int(counts), start=int(low))

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        state, timestep = self.inner.reset(key)
        return state, as_dict(timestep.observation)

    def step(self, key: jax.Array, state: Any, action: Any) -> Transition:
        if self._joint:
            action = jnp.stack(jnp.unravel_index(action, self._joint))
        state, timestep = self.inner.step(state, action.astype(self._spec.dtype))
        last, goes_on = timestep.last(), jnp.any(timestep.discount > 0)
        obs, reward = as_dict(timestep.observation), jnp.mean(timestep.reward)
        return Transition(state, obs, reward, last & ~goes_on, last & goes_on)
