"""The one loop that steps a batch of envs with a policy.

Collection, evaluation, the first look, `check`, the survey and `ab` all step their envs through it.
"""

import logging
import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.stepping import open_envs
from rollbench.actors.stepping.episodes import EndedEpisodes, EpisodeTally
from rollbench.actors.stepping.grid import Grid
from rollbench.actors.stepping.interface import EVERY_ENV, Readiness
from rollbench.core.data.rollout import Bools
from rollbench.core.data.spaces import Array
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.core.models.policy import Player

log = logging.getLogger("rollbench")


class EnvDriver:
    """Owns a batch of envs and the grid that they write into.

    Call `reset`, and then in turn `run` to fill rows of the grid and `advance` to clear them.
    """

    def __init__(
        self,
        environment: Environment,
        count: int,
        rows: int,
        timer: PhaseTimer,
        seeds: np.random.SeedSequence | None = None,
        first_index: int = 0,
        readiness: Readiness = EVERY_ENV,
    ) -> None:
        self.environment, self.timer = environment, timer
        observations, seats = environment.spaces.observations, environment.seats
        self.grid = Grid(rows, count, observations, environment.agents, seats)
        self.episodes = EpisodeTally(count, seats)
        self.steps = 0  # rows filled since the envs were made
        self.waits_for_all = readiness.least(count) == count
        self.envs = open_envs(environment, count, timer, seeds, first_index, readiness)

    def reset(self, seeds: np.random.SeedSequence | None) -> None:
        """Begins a new episode in every env. Without `seeds`, their random streams go on."""
        self.grid.starts[0] = self.grid.acting[0] = True
        self.envs.reset(seeds, self.grid)
        self.episodes.clear()

    def run(
        self,
        player: Player,
        rows: range,
        keep_going: Callable[[], bool] = lambda: True,
        quota: float = math.inf,
    ) -> int:
        """Fills these rows of the grid, and returns the number of the row after the last one.

        It stops early when `keep_going` is false after a step, or when `quota` env steps have been
        entered. Raises `Misfit` if an env returns something that its spaces do not allow.
        """
        grid, envs, lap, step_envs = self.grid, self.envs, self.timer.lap, self.envs.step
        act = partial(self._act_in_turn, player) if self.environment.turn_based else player.act
        envs.quota, waits_for_all = quota, self.waits_for_all
        for row in rows:
            actions = act(grid.obs[row], grid.starts[row], row)
            if not waits_for_all:
                player.take_back(~grid.acting[row].reshape(len(actions), -1).any(1))
            lap("inference")
            step_envs(actions, grid, row)
            lap("env_step")
            self.steps += 1
            if not (keep_going() and envs.quota):
                break
        return row + 1

    def advance(self, rows: int) -> EndedEpisodes:
        """Clears the grid's first `rows` rows, and returns the episodes that ended in them."""
        ended = self.episodes.add(self.grid, rows)
        self.grid.advance(rows)
        return ended

    def close(self) -> None:
        """An error in an env's close() spoils nothing that was measured, so it is only reported."""
        if (error := self.envs.close()) and self.environment.close_error is None:
            _warn_once(close_warning(error))

    def _act_in_turn(self, player: Player, obs: Array, starts: Bools, row: int) -> Array:
        seats, columns = self.grid.movers(row)
        return player.act(obs[columns], starts[columns], row, seats)


def close_warning(error: str) -> str:
    return f"The env's close() failed, which changes no result: {error}"


@cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)
