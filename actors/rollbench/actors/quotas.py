"""Decides which of the episodes that an actor's envs play are counted in an evaluation."""

import math

import numpy as np

from rollbench.actors.stepping.episodes import EndedEpisodes
from rollbench.core.data.evaluation import Episode, Play


class Quotas:
    """Tracks how many evaluation episodes each env copy must play, and those that it has played.

    Each copy's share is fixed in advance, because counting the first episodes to finish would
    favour short ones. If the env has several lives per game, an episode here is a whole game.
    """

    def __init__(self, order: Play, ages: np.ndarray, has_lives: bool) -> None:
        """Divide the order's episodes among the copies.

        `ages` holds the current length of each copy's episode. The caller updates it in place.
        """
        self._order, self._ages, self.has_lives = order, ages, has_lives
        copies = order.copies
        shares = [len(range(index, order.episodes, copies)) for index in range(copies)]
        self.missing = np.array(shares + [0] * (len(ages) - copies))
        self.played: list[list[Episode]] = [[] for _ in shares]
        # True for each copy whose current episode began during this order, and therefore counts.
        self._counts = (ages == 0) & (not has_lives)
        # The return and the length of each finished life in each copy's current game.
        self._lives: list[list[tuple[float, int]]] = [[] for _ in ages]

    def begin_afresh(self) -> None:
        """Start counting the current episode of every copy. Call this after resetting the envs."""
        self._counts[:] = True
        self._lives = [[] for _ in self._ages]

    def cut_off(self, returns: np.ndarray) -> bool:
        """Record the episodes that hit the step limit, and return whether more are needed."""
        for env in np.flatnonzero((self._steps_left() <= 0) & self._counts).tolist():
            self._record(env, returns[env], int(self._ages[env]), None, cut=True)
            self._counts[env] = False
        return bool(self.missing.any())

    def steps_to_next_cut(self) -> int:
        """Return the number of steps until the next episode reaches the step limit.

        Returns 0 if every copy that still owes episodes is past the limit, and so needs a reset.
        """
        left = self._steps_left()
        left = left[(left > 0) & (self.missing > 0)]
        return int(left.min()) if len(left) else 0

    def count(self, ended: EndedEpisodes) -> None:
        """Record the episodes that have just ended."""
        for env, returns, length, recorded in zip(*ended, strict=True):
            if self.has_lives and recorded is None:
                self._lives[env].append((float(returns.mean()), int(length)))
                continue
            if self._counts[env]:
                self._record(env, returns, int(length), recorded and recorded.score, cut=False)
            self._counts[env], self._lives[env] = True, []

    def _steps_left(self) -> np.ndarray:
        left: np.ndarray = self._order.longest - self._ages
        if self.has_lives:
            left -= [sum(length for _, length in lives) for lives in self._lives]
        return left

    def _record(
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
