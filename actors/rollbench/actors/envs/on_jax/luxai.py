"""Adapts Lux AI's third season as a turn-based game, so that it is scored against an opponent.

The players really move at once. Here the first player's move is kept hidden until the second has
chosen too, which is the same game.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from luxai_s3.params import EnvParams

from rollbench.actors.envs.on_jax.functional import (
    BATCH_AXIS,
    FunctionalEnv,
    Transition,
    as_dict,
    check_id,
)

_KINDS_OF_ACTION = 6  # a unit waits, moves in one of four directions, or saps


def make(luxai: Any, name: str, kwargs: dict[str, Any]) -> FunctionalEnv:
    """Create the game. The arguments replace fields of its default `EnvParams`."""
    check_id("luxai", name, ["s3"])
    params = EnvParams(**kwargs)
    return Adapted(luxai.LuxAIS3Env(fixed_env_params=params), params)


class _State(NamedTuple):
    game: Any
    views: Any  # both players' observations of `game`
    mover: jax.Array
    first_move: jax.Array


class Adapted(FunctionalEnv):
    """A player's reward is 1 for each match that they win."""

    players = 2

    def __init__(self, env: Any, params: Any) -> None:
        self.inner = env
        self._params = jax.tree.map(jnp.asarray, params)
        # Each unit has a kind of action, and the offset of the tile that it saps.
        reach, units = params.unit_sap_range, (params.max_units, 1)
        counts = np.tile([_KINDS_OF_ACTION, 2 * reach + 1, 2 * reach + 1], units)
        starts = np.tile([0, -reach, -reach], units)
        self.action_space = gym.spaces.MultiDiscrete(counts, start=starts)
        self._no_move = np.zeros(counts.shape, np.int16)

    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        views, game = self.inner.reset_env(key, self._params)
        state = _State(game, views, jnp.int32(0), jnp.asarray(self._no_move))
        return state, _observation(state)

    def step(self, key: jax.Array, state: Any, action: Any) -> Transition:
        action = action.astype(jnp.int16)

        def wait() -> Any:
            return state._replace(mover=jnp.int32(1), first_move=action), jnp.bool(False)

        def play() -> Any:
            moves = {"player_0": state.first_move, "player_1": action}
            views, game, *_, over, _ = self.inner.step_env(key, state.game, moves, self._params)
            after = _State(game, views, jnp.int32(0), action)
            return jax.tree.map(lambda new, old: new.astype(old.dtype), after, state), over

        # All games of a batch are at the same turn. Saying so keeps `vmap` from computing both
        # branches, which would double the cost of the game.
        after, over = jax.lax.cond(jax.lax.pmax(state.mover, BATCH_AXIS) == 1, play, wait)
        wins = after.game.team_wins - state.game.team_wins
        return Transition(after, _observation(after), wins, over, False)

    def mover(self, state: Any) -> Any:
        return state.mover


def _observation(state: _State) -> dict[str, Any]:
    """Return the mover's view. Its arrays list both teams, so it also names the mover's team."""
    first, second = (as_dict(state.views[f"player_{team}"]) for team in (0, 1))
    view = {name: jnp.where(state.mover == 0, first[name], second[name]) for name in first}
    return view | {"team": state.mover == 1}
