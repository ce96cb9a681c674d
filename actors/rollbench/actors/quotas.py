"""Decides which of the episodes that an actor's envs play count towards an evaluation."""

import math

import numpy as np

from rollbench.actors.stepping.episodes import EndedEpisodes
from rollbench.core.data.evaluation import Episode, Play


class Quotas:
    """Each copy's share of an order's episodes, and those that it has played.

    The shares are fixed in advance, since taking the first episodes to end would favour short ones.
    Where the env has lives, an episode here is a whole game.
    """

    def __init__(self, order: Play, ages: np.ndarray, has_lives: bool) -> None:
        """`ages` is the tally's own array, which changes as the envs are stepped."""
        self._order, self._ages, self.has_lives = order, ages, has_lives
        copies = order.copies
        shares = [len(range(index, order.episodes, copies)) for index in range(copies)]
        self.missing = np.array(shares + [0] * (len(ages) - copies))
        self.played: list[list[Episode]] = [[] for _ in shares]
        # Whether the episode under way counts, which it does if this order began it.
        self._counts = (ages == 0) & (not has_lives)
        self._lives: list[list[tuple[float, int]]] = [[] for _ in ages]  # return and length

    def begin_afresh(self) -> None:
        self._counts[:] = True
        self._lives = [[] for _ in self._ages]

    def cut_off(self, returns: np.ndarray) -> bool:
        """Counts the episodes that have reached the limit, and says whether more are missing."""
        for env in np.flatnonzero((self._steps_left() <= 0) & self._counts).tolist():
            self._enter(env, returns[env], int(self._ages[env]), None, cut=True)
            self._counts[env] = False
        return bool(self.missing.any())

    def steps_to_next_cut(self) -> int:
        """It is 0 if every copy with episodes left to play is past the limit and needs a reset."""
        left = self._steps_left()
        left = left[(left > 0) & (self.missing > 0)]
        return int(left.min()) if len(left) else 0

    def count(self, ended: EndedEpisodes) -> None:
        for env, returns, length, recorded in zip(*ended, strict=True):
            if self.has_lives and recorded is None:
                self._lives[env].append((float(returns.mean()), int(length)))
                continue
            if self._counts[env]:
                self._enter(env, returns, int(length), recorded and recorded.score, cut=False)
            self._counts[env], self._lives[env] = True, []

    def _steps_left(self) -> np.ndarray:
        left: np.ndarray = self._order.longest - self._ages
        if self.has_lives:
            left -= [sum(length for _, length in lives) for lives in self._lives]
        return left

    def _enter(
        self, env: int, returns: np.ndarray, length: int, game_score: float | None, cut: bool
    ) -> None:
        if not self.missing[env]:
            return
        seat, lives = self._order.seat, self._lives[env]
        own = float(returns.mean() if seat is None else returns[seat])
        margin = None if seat is None else own - np.delete(returns, seat).max(initial=-math.inf)
        total = own + sum(value for value, _ in lives)
        self.played[env].append(
            Episode(
                score=total if game_score is None else game_score,
                learner_return=total / (len(lives) + 1),
                length=length + sum(steps for _, steps in lives),
                outcome=None if margin is None else int(np.sign(margin)),
                cut=cut,
            )
        )
        self.missing[env] -= 1
