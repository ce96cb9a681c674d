"""Plays evaluation episodes on an actor's own envs, between two of its rollouts.

Fresh copies would not be the task that is being trained on if the env has a curriculum, or works
through a list of problems. They would also compile again, and need licences of their own.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rollbench.actors.collector import Collector
from rollbench.actors.policies.players import Match, RandomPlayer
from rollbench.actors.quotas import Quotas
from rollbench.actors.stepping.episodes import EndedEpisodes
from rollbench.core.data.evaluation import FrozenPolicy, Order, Play, Score
from rollbench.core.errors import Misfit
from rollbench.core.models.policy import Player, Policy
from rollbench.core.process.watchdog import Watchdog

_REPORT_SECONDS = 0.5
_MOST_ROWS = 64  # that are stepped between two looks at the episodes


class Evaluator:
    """Carries out the learner's orders: one or more to play, and then one to resume training."""

    def __init__(self, collector: Collector, watchdog: Watchdog) -> None:
        self._collector, self._driver, self._watchdog = collector, collector.driver, watchdog
        self._rng = np.random.default_rng(collector.evaluation_seeds)
        self._rows = min(_MOST_ROWS, len(self._driver.grid.rewards))
        # How old the training episodes were when they were interrupted, or None if they were not.
        self._interrupted_at: int | None = None
        self._expects_scores = self._driver.environment.has_recorder
        self._steps = 0  # of the present order: samples' worth, less those still under way

    def carry_out(self, order: Order) -> Iterator[Score]:
        """Yields the score so far about twice a second, and the whole score last."""
        began = reported = time.monotonic()
        collector, self._steps = self._collector, -self._driver.envs.under_way
        with collector.lending_envs(), self._watchdog.stepping(lambda: collector.stepped):
            for score in self._play(order) if isinstance(order, Play) else [self._resume()]:
                if time.monotonic() - reported > _REPORT_SECONDS:
                    reported = time.monotonic()
                    yield score
        yield replace(score, seconds=time.monotonic() - began, finished=True)

    def _play(self, order: Play) -> Iterator[Score]:
        tally = self._driver.episodes
        if self._interrupted_at is None:
            self._interrupted_at = min(round(tally.ages.mean()), order.longest)
            self._steps = 0  # training's steps that are under way now become evaluation's
        player, policies = self._players(order)
        yield from self._finish_a_game(player, policies, order.longest)
        self._end_episodes_under_way()
        quotas = Quotas(order, tally.ages, tally.has_lives)
        while quotas.cut_off(tally.returns):
            if not (rows := min(self._rows, quotas.steps_to_next_cut())):
                self._reset()
                quotas.begin_afresh()
                continue
            ended = self._step(player, policies, rows, int(quotas.missing.sum()))
            if tally.has_lives and not quotas.has_lives:  # what has been counted were only lives
                quotas = Quotas(order, tally.ages, has_lives=True)
            else:
                quotas.count(ended)
            yield self._score(quotas)
        yield self._score(quotas)

    def _finish_a_game(
        self, player: Player, policies: list[Policy], longest: int
    ) -> Iterator[Score]:
        """Plays on until a game has ended, since only that shows whether the env has lives."""
        driver = self._driver
        until = driver.steps + longest
        while self._expects_scores and not driver.episodes.has_scores and driver.steps < until:
            self._step(player, policies, min(self._rows, until - driver.steps), 1)
            yield Score(steps=self._steps, pending=0)
        self._expects_scores = False

    def _score(self, quotas: Quotas) -> Score:
        steps = self._steps + self._driver.envs.under_way
        return Score(quotas.played, steps, has_lives=quotas.has_lives, pending=0)

    def _resume(self) -> Score:
        """Brings the episodes back to the age at which training was interrupted.

        Otherwise, if evaluations came more often than episodes end, training would only ever see
        the first steps of an episode.
        """
        if self._interrupted_at is None:
            return Score()
        self._end_episodes_under_way()
        self._driver.grid.starts[0] = True  # for the memory of a recurrent policy
        behind = self._interrupted_at - round(self._driver.episodes.ages.mean())
        self._interrupted_at = None
        steps = self._steps + self._collector.skip(behind)
        return Score(steps=steps, pending=self._driver.envs.under_way)

    def _players(self, order: Play) -> tuple[Player, list[Policy]]:
        """Who acts, and which of the policies involved draw their actions."""
        policies: list[Policy] = []

        def built(frozen: FrozenPolicy) -> Policy:
            policy = frozen.spec.build(self._rows, self._collector.settings.columns)
            policy.load(frozen.weights)
            if frozen.acting == "sampled":
                policies.append(policy)
            return policy

        player = built(order.policy)
        if order.seat is None:
            return player, policies
        spaces = self._driver.environment.spaces
        opponent = built(order.opponent) if order.opponent else RandomPlayer(spaces, self._rng)
        return Match(player, order.seat, opponent), policies

    def _end_episodes_under_way(self) -> None:
        """Resets plain envs. A vector env plays its episodes out instead.

        Training resets a vector env only once, so its reset() may well clear its history too. And
        a reset does not end a game that has lives left.
        """
        driver = self._driver
        under_way = driver.episodes.ages.any() or driver.envs.under_way
        native = driver.environment.vectorization == "native"
        if under_way and not (native or driver.episodes.has_lives):
            self._reset()

    def _reset(self) -> None:
        driver = self._driver
        native = driver.environment.vectorization == "native"  # which may require a seed
        self._steps += driver.envs.under_way
        with self._watchdog.building(driver.grid.envs):
            driver.reset(self._collector.evaluation_seeds.spawn(1)[0] if native else None)

    def _step(
        self, player: Player, policies: list[Policy], rows: int, episodes: int
    ) -> EndedEpisodes:
        """Takes up to `rows` steps, and fewer once so many episodes have ended."""
        driver = self._driver
        over, ended, row = driver.grid.over, 0, 0

        def keep_going() -> bool:
            nonlocal ended, row
            ended, row = ended + int(np.count_nonzero(over[row])), row + 1
            return ended < episodes

        for policy in policies:
            policy.begin_rollout(self._rng)
        rows = driver.run(player, range(rows), keep_going)
        self._steps += int(np.count_nonzero(driver.grid.real[:rows]))
        finished = driver.advance(rows)
        if not np.isfinite(finished.returns).all():
            raise Misfit("a reward is NaN or infinite")
        return finished
