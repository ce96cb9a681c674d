"""An example of wrapping a JAX simulator with `reset(key)` and `step(key, state, action)`.

    rollbench check examples/jax_simulator.py:PucksEnv
    rollbench sweep examples/jax_simulator.py:PucksEnv --envs-per-actor 256

`reset` and `step` stand in for your simulator of one env. `PucksEnv` is the part to copy.
"""

from functools import partial
from typing import NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class State(NamedTuple):
    position: jax.Array
    steps: jax.Array


def reset(key):
    """Place a puck at random on a shaking table. The task is to push it to the centre."""
    position = jax.random.uniform(key, (2,), minval=-0.8, maxval=0.8)
    return State(position, jnp.int32(0)), position


def step(key, state, action):
    """Return the next state, the observation, the reward, and whether the puck fell off."""
    shake = jax.random.uniform(key, (2,), minval=-0.01, maxval=0.01)
    position = state.position + 0.1 * action + shake
    reward, fallen = 1 - jnp.linalg.norm(position), jnp.abs(position).max() > 1
    return State(position, state.steps + 1), position, reward, fallen


def _step_or_reset(key, state, ended, action, episode_length):
    """Step one env, or reset it if its episode has ended.

    Both outcomes are computed and one is selected, because vmap cannot branch.
    """
    key, reset_key, step_key = jax.random.split(key, 3)
    state, obs, reward, terminated = step(step_key, state, action)
    stepped = state, obs, reward, terminated, state.steps >= episode_length
    fresh = *reset(reset_key), 0.0, False, False
    state, *outcome = jax.tree.map(partial(jnp.where, ended), fresh, stepped)
    return (key, state, outcome[2] | outcome[3]), outcome


_reset_all = jax.jit(jax.vmap(reset))
_step_all = jax.jit(jax.vmap(_step_or_reset, in_axes=(0, 0, 0, 0, None)))


class PucksEnv(VectorEnv):
    """A Gymnasium vector env that steps the JAX simulator with vmap.

    rollbench recognises a batched env by its `num_envs` parameter, and accepts JAX arrays.
    Next-step autoreset keeps everything in one compiled call: the step after an episode's end
    ignores its action and returns the new first observation. rollbench counts no sample for it.
    """

    def __init__(self, num_envs, episode_length=50):
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = gym.spaces.Box(-1.2, 1.2, (2,))
        self.single_action_space = gym.spaces.Box(-1, 1, (2,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._episode_length = episode_length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # seeds self.np_random
        root = jax.random.PRNGKey(self.np_random.integers(2**31))
        keys, reset_keys = jax.random.split(root, (2, self.num_envs))
        states, obs = _reset_all(reset_keys)
        self._carried = keys, states, jnp.zeros(self.num_envs, bool)
        return obs, {}

    def step(self, actions):
        self._carried, outcome = _step_all(*self._carried, actions, self._episode_length)
        return *outcome, {}
