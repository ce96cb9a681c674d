"""Follows each env's episodes through the rows of a grid, and adds up their returns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rollbench.actors.envs.game_scores import GameScore
from rollbench.actors.stepping.grid import Grid
from rollbench.core.data.messages import Episodes
from rollbench.core.data.rollout import Ints


class EndedEpisodes(NamedTuple):
    """An entry for each episode that ended. Each env's episodes are in the order of play."""

    envs: Ints
    returns: NDArray[np.float64]  # [episodes, seats]
    lengths: Ints
    game_scores: list[GameScore | None]

    def total(self) -> Episodes:
        """A game's return counts as the mean over its seats."""
        total_return = float(self.returns.sum()) / self.returns.shape[1]
        return Episodes(len(self.envs), total_return, int(self.lengths.sum()))


class EpisodeTally:
    def __init__(self, envs: int, seats: int) -> None:
        self.returns = np.zeros((envs, seats))  # of the episodes under way
        self.ages = np.zeros(envs, np.int64)
        # Whether a game lasts for several episodes, as it does when each lost life ends one.
        self.has_lives = False
        self.has_scores = False  # whether any episode has ended with a game's own score
        self._game_goes_on = np.zeros(envs, bool)  # its latest episode ended without a score

    def clear(self) -> None:
        """Call this when the envs have been reset."""
        self.returns[:] = self.ages[:] = 0

    def add(self, grid: Grid, steps: int) -> EndedEpisodes:
        """Takes in the grid's first `steps` rows."""
        envs, rows = grid.over[:steps].T.nonzero()
        follows = envs[1:] == envs[:-1]  # an episode is of the same env as the one before it
        lasts = np.ones(len(envs), bool)
        lasts[:-1] = ~follows
        ended = []
        for running, gains in ((self.returns, grid.scores), (self.ages, grid.stepped)):
            sums = gains[:steps].cumsum(0, running.dtype)
            at_ends = sums[rows, envs] + running[envs]
            running += sums[-1]
            running[envs[lasts]] -= at_ends[lasts]
            at_ends[1:][follows] -= at_ends[:-1][follows]
            ended.append(at_ends)
        returns, lengths = ended
        return EndedEpisodes(envs, returns, lengths, self._game_scores(grid, envs, rows, lengths))

    def _game_scores(
        self, grid: Grid, envs: Ints, rows: Ints, lengths: Ints
    ) -> list[GameScore | None]:
        if not grid.game_scores:
            self._game_goes_on[envs] = grid.terminated[rows, envs]
            return [None] * len(envs)
        self.has_scores, scores = True, []
        for env, row, length in zip(envs.tolist(), rows.tolist(), lengths.tolist(), strict=True):
            scores.append(score := grid.game_scores.get((row, env)))
            if score and self._game_goes_on[env] and score.length > length:
                self.has_lives = True
            self._game_goes_on[env] = score is None and grid.terminated[row, env]
        return scores
