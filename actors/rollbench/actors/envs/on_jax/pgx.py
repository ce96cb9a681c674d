"""Adapts pgx's games. Observations have the form that PettingZoo's board games use."""

from typing import Any

import gymnasium as gym
import jax

from rollbench.actors.envs.on_jax.functional import FunctionalEnv, Transition, check_id
from rollbench.core.data.spaces import MASK


def make(pgx: Any, name: str, kwargs: dict[str, Any]) -> FunctionalEnv:
    check_id("pgx", name, pgx.available_envs())
    return Adapted(pgx.make(name, **kwargs))


class Adapted(FunctionalEnv):
    def __init__(self, env: Any) -> None:
        self.inner = env
        self.players = env.num_players
        first = jax.eval_shape(env.init, jax.random.PRNGKey(0))
        self.action_space = gym.spaces.Discrete(first.legal_action_mask.size)

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        state = self.inner.init(key)
        return state, _observation(state)

    def step(self, key: jax.Array, state: Any, action: Any) -> Transition:
        state = self.inner.step(state, action, key)
        flags = state.terminated, state.truncated
        return Transition(state, _observation(state), state.rewards, *flags)

    def mover(self, state: Any) -> Any:
        return state.current_player


def _observation(state: Any) -> dict[str, Any]:
    return {"observation": state.observation, MASK: state.legal_action_mask}
