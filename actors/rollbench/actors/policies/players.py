"""Players that are not trained: a random player, and a pairing of a policy with an opponent."""

import numpy as np

from rollbench.actors.policies.actions import random_allowed_actions
from rollbench.core.data.rollout import Bools, Ints
from rollbench.core.data.spaces import Array, Spaces
from rollbench.core.models.policy import Player


class RandomPlayer:
    """Chooses uniformly among the actions that the action mask allows."""

    def __init__(self, spaces: Spaces, rng: np.random.Generator) -> None:
        self._spaces, self._rng = spaces, rng

    def act(
        self, observations: Array, episode_starts: Bools, step: int, seats: Ints | None = None
    ) -> Array:
        return random_allowed_actions(self._spaces, observations, self._rng)

    def take_back(self, envs: Bools) -> None:
        pass


class Match:
    """Plays a turn-based game with `player` in one seat and `opponent` in all other seats."""

    def __init__(self, player: Player, seat: int, opponent: Player) -> None:
        self._player, self._seat, self._opponent = player, seat, opponent

    def act(
        self, observations: Array, episode_starts: Bools, step: int, seats: Ints | None = None
    ) -> Array:
        actions = self._opponent.act(observations, episode_starts, step, seats)
        own = seats == self._seat
        actions[own] = self._player.act(observations, episode_starts, step, seats)[own]
        return actions

    def take_back(self, envs: Bools) -> None:
        self._player.take_back(envs)
        self._opponent.take_back(envs)
