"""Small functional JAX envs whose right results are easy to state."""

from typing import NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

LIMIT = 7
ACTIONS = {
    "discrete": gym.spaces.Discrete(3, start=-1),
    "multi": gym.spaces.MultiDiscrete([3, 3], start=[-1, -1]),
    "box": gym.spaces.Box(-2, 1, (2,)),
}


class Walk:
    """A random walk that terminates beyond ±2, and is truncated after `LIMIT` steps."""

    def __init__(self, actions="discrete", masked=False, nan_at=-1):
        self.action_space, self._masked, self._nan_at = ACTIONS[actions], masked, nan_at
        parts = {"place": gym.spaces.Box(-9, 9, (1,)), "age": gym.spaces.Discrete(LIMIT + 1)}
        if masked:
            parts["action_mask"] = gym.spaces.MultiBinary(3)
        self.observation_space = gym.spaces.Dict(parts)

    def reset(self, key):
        state = (jax.random.uniform(key, (1,), minval=-1), 0, 0)
        return state, self._obs(state)

    def step(self, key, state, action):
        place, age, distance = state
        move = jnp.sum(action) + 0.1 * jax.random.normal(key)
        # `distance` began as a whole number, and must not stay one.
        state = place + move, age + 1, distance + jnp.abs(move)
        reward = jnp.where(age == self._nan_at, jnp.nan, state[2])
        return state, self._obs(state), reward, jnp.abs(state[0][0]) > 2, age + 1 >= LIMIT

    def _obs(self, state):
        mask = {"action_mask": jnp.arange(3) != state[1] % 3} if self._masked else {}
        return {"place": state[0], "age": state[1], **mask}


class FourValues(Walk):
    def step(self, key, state, action):
        return super().step(key, state, action)[:4]


class Swapped(Walk):
    def reset(self, key):
        return super().reset(key)[::-1]


class Counting(NamedTuple):
    current_player: jax.Array
    observation: jax.Array
    rewards: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    legal_action_mask: jax.Array


def counting_move(xp, total, mover, action):
    """Three players count up to 9. Adding 2 earns another turn, and every move pays everybody."""
    total = total + action + 1
    rewards = (xp.arange(3) == mover) * 1.0 - 0.25 * action * xp.arange(3)
    return total, xp.where(action == 1, mover, (mover + 1) % 3), rewards, total >= 9


def counting_view(xp, total, mover):
    return xp.asarray([total, mover], np.float32), xp.arange(3) != total % 3


class CountingInPgx:
    num_players = 3

    def init(self, key):
        return self._state(0, jnp.int32(0), jnp.zeros(3), False)

    def step(self, state, action, key):
        total = state.observation[0].astype(int)
        return self._state(*counting_move(jnp, total, state.current_player, action))

    def _state(self, total, mover, rewards, over):
        obs, mask = counting_view(jnp, total, mover)
        return Counting(mover, obs, rewards, jnp.asarray(over), jnp.asarray(False), mask)


class CountingInPettingZoo:
    possible_agents, agent_iter = (0, 1, 2), None

    def observation_space(self, agent):
        box, mask = gym.spaces.Box(-np.inf, np.inf, (2,)), gym.spaces.Box(0, 1, (3,), np.int8)
        return gym.spaces.Dict({"observation": box, "action_mask": mask})

    def action_space(self, agent):
        return gym.spaces.Discrete(3)

    def reset(self, seed=None):
        self.agents, self._total, self.agent_selection = [0, 1, 2], 0, 0
        self.truncations, self.infos = {}, {agent: {} for agent in self.agents}

    def step(self, action):
        self._total, mover, rewards, over = counting_move(
            np, self._total, self.agent_selection, action
        )
        self.agent_selection, self.rewards = int(mover), dict(enumerate(rewards))
        self.terminations = dict.fromkeys(self.agents, over)

    def observe(self, agent):
        obs, mask = counting_view(np, self._total, agent)
        return {"observation": obs, "action_mask": mask}

    def close(self):
        pass
