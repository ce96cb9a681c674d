"""An example of an env that is written as pure JAX functions.

    rollbench check examples/jax_simulator.py:PucksEnv
    rollbench sweep examples/jax_simulator.py:PucksEnv

The class describes one copy. rollbench batches it, resets the copies whose episodes end, and
compiles it together with the policy.
"""

from typing import NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp


class State(NamedTuple):
    position: jax.Array
    steps: jax.Array


class PucksEnv:
    """A puck lies on a shaking table. The task is to push it to the centre."""

    observation_space = gym.spaces.Box(-1.2, 1.2, (2,))
    action_space = gym.spaces.Box(-1, 1, (2,))

    def __init__(self, episode_length=50):
        self._episode_length = episode_length

    def reset(self, key):
        """Return the first state and observation."""
        position = jax.random.uniform(key, (2,), minval=-0.8, maxval=0.8)
        return State(position, jnp.int32(0)), position

    def step(self, key, state, action):
        """Return the next state, the observation, the reward, `terminated` and `truncated`."""
        shake = jax.random.uniform(key, (2,), minval=-0.01, maxval=0.01)
        state = State(state.position + 0.1 * action + shake, state.steps + 1)
        reward, fallen = 1 - jnp.linalg.norm(state.position), jnp.abs(state.position).max() > 1
        return state, state.position, reward, fallen, state.steps >= self._episode_length
