"""Tracks the return and length of each env's episodes as rows of the grid are filled."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rollbench.actors.envs.game_scores import GameScore
from rollbench.actors.stepping.grid import Grid
from rollbench.core.data.messages import Episodes
from rollbench.core.data.rollout import Ints


class EndedEpisodes(NamedTuple):
    """The episodes that have ended, as parallel arrays. Each env's episodes are in time order."""

    envs: Ints
    returns: NDArray[np.float64]  # [episodes, seats]
    lengths: Ints
    game_scores: list[GameScore | None]

    def total(self) -> Episodes:
        """Sum the episodes' returns and lengths. A game's return is the mean over its players."""
        total_return = float(self.returns.sum()) / self.returns.shape[1]
        return Episodes(len(self.envs), total_return, int(self.lengths.sum()))


class EpisodeTally:
    """Keeps the running return and length of each env's current episode."""

    def __init__(self, envs: int, seats: int) -> None:
        self.returns = np.zeros((envs, seats))  # the return so far of each current episode
        self.ages = np.zeros(envs, np.int64)
        # True if one game spans several episodes, as in Atari when each lost life ends an episode.
        self.has_lives = False
        self.has_scores = False  # whether any episode has ended with a game's own score
        # True for each env whose last episode terminated without a game score.
        self._game_goes_on = np.zeros(envs, bool)

    def clear(self) -> None:
        """Discard the current episodes' returns and lengths. Call this after resetting the envs."""
        self.returns[:] = self.ages[:] = 0

    def add(self, grid: Grid, steps: int) -> EndedEpisodes:
        """Add the grid's first `steps` rows to the totals, and return the episodes that ended."""
        envs, rows = grid.over[:steps].T.nonzero()
        if not len(envs):
            self.returns += grid.scores[:steps].sum(0, self.returns.dtype)
            self.ages += grid.stepped[:steps].sum(0)
            return EndedEpisodes(envs, self.returns[:0], envs, [])
        follows = envs[1:] == envs[:-1]  # True if the previous episode came from the same env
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
