"""Plays evaluation episodes on an actor's own envs, between two of its rollouts.

Evaluation uses the training envs because new copies would pose a different task if the env has a
curriculum or works through a list of problems. New copies might also need to compile again, or need
more licences.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rollbench.actors.collector import Collector
from rollbench.actors.policies.network import NetworkPolicy
from rollbench.actors.policies.players import Match, RandomPlayer
from rollbench.actors.quotas import Quotas
from rollbench.actors.stepping.episodes import EndedEpisodes
from rollbench.core.data.evaluation import FrozenPolicy, Order, Play, Score
from rollbench.core.errors import Misfit
from rollbench.core.models.policy import Player, Policy
from rollbench.core.process.watchdog import Watchdog

_REPORT_SECONDS = 0.5
_MOST_ROWS = 64  # the most steps between two counts of the finished episodes


class Evaluator:
    """Runs the learner's evaluation orders on one actor.

    An evaluation consists of one or more `Play` orders, followed by one order to resume training.
    """

    def __init__(self, collector: Collector, watchdog: Watchdog) -> None:
        self._collector, self._driver, self._watchdog = collector, collector.driver, watchdog
        self._rng = np.random.default_rng(collector.evaluation_seeds)
        self._rows = min(_MOST_ROWS, len(self._driver.grid.rewards))
        # The mean length of the training episodes when evaluation interrupted them, or None while
        # no evaluation is in progress.
        self._interrupted_at: int | None = None
        self._expects_scores = self._driver.environment.has_recorder
        # The env steps taken for the current order, not counting steps that are still in progress.
        self._steps = 0

    def carry_out(self, order: Order) -> Iterator[Score]:
        """Run one order. Yield the partial score about twice a second, and the final score last."""
        began = reported = time.monotonic()
        collector, self._steps = self._collector, -self._driver.envs.under_way
        with collector.lending_envs(), self._watchdog.stepping(collector.progress):
            for score in self._play(order) if isinstance(order, Play) else [self._resume()]:
                if time.monotonic() - reported > _REPORT_SECONDS:
                    reported = time.monotonic()
                    yield score
        yield replace(score, seconds=time.monotonic() - began, finished=True)

    def _play(self, order: Play) -> Iterator[Score]:
        tally = self._driver.episodes
        if self._interrupted_at is None:
            self._interrupted_at = min(round(tally.ages.mean()), order.longest)
            self._steps = 0  # training steps still in progress count as evaluation steps
        player, policies = self._players(order)
        if isinstance(player, Match) and self._driver.device_loop:
            with self._watchdog.building(self._driver.grid.envs):
                self._driver.compile_step()
        yield from self._finish_a_game(player, policies, order.longest)
        self._end_episodes_under_way()
        quotas = Quotas(order, tally.ages, tally.has_lives)
        while quotas.cut_off(tally.returns):
            if not (rows := min(self._rows, quotas.steps_to_next_cut())):
                self._reset()
                quotas.begin_afresh()
                continue
            ended = self._step(player, policies, rows, int(quotas.missing.sum()))
            if tally.has_lives and not quotas.has_lives:  # the episodes so far were single lives
                quotas = Quotas(order, tally.ages, has_lives=True)
            else:
                quotas.count(ended)
            yield self._score(quotas)
        yield self._score(quotas)

    def _finish_a_game(
        self, player: Player, policies: list[Policy], longest: int
    ) -> Iterator[Score]:
        """Step until the env reports a game's score, which shows whether games have lives."""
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
        """Step the envs until their episodes are as far along as when evaluation interrupted them.

        Without this, if evaluations came more often than episodes end, training would only ever see
        the first steps of an episode.
        """
        if self._interrupted_at is None:
            return Score()
        self._end_episodes_under_way()
        self._driver.grid.starts[0] = True  # clears a recurrent policy's state
        behind = self._interrupted_at - round(self._driver.episodes.ages.mean())
        self._interrupted_at = None
        steps = self._steps + self._collector.skip(behind)
        return Score(steps=steps, pending=self._driver.envs.under_way)

    def _players(self, order: Play) -> tuple[Player, list[Policy]]:
        """Return the player that acts for this order, and the policies that need sampling noise."""
        policies: list[Policy] = []

        def built(frozen: FrozenPolicy) -> Policy:
            policy = self._collector.build_policy(frozen.spec, self._rows)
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
        """Reset the envs if episodes are in progress, so that evaluation starts with new episodes.

        Two kinds of env finish their episodes instead. One may not be safe to reset again, and a
        game with lives left is not ended by a reset.
        """
        driver = self._driver
        under_way = driver.episodes.ages.any() or driver.envs.under_way
        if under_way and driver.environment.may_reset_again and not driver.episodes.has_lives:
            self._reset()

    def _reset(self) -> None:
        driver = self._driver
        native = driver.environment.vectorization == "native"  # a vector env may require a seed
        self._steps += driver.envs.under_way
        with self._watchdog.building(driver.grid.envs):
            driver.reset(self._collector.evaluation_seeds.spawn(1)[0] if native else None)

    def _step(
        self, player: Player, policies: list[Policy], rows: int, episodes: int
    ) -> EndedEpisodes:
        """Take up to `rows` steps, or fewer once `episodes` episodes have ended."""
        driver = self._driver
        over, ended, row = driver.grid.over, 0, 0

        def keep_going() -> bool:
            nonlocal ended, row
            ended, row = ended + int(np.count_nonzero(over[row])), row + 1
            return ended < episodes

        for policy in policies:
            policy.begin_rollout(self._rng)
        if driver.device_loop and isinstance(player, NetworkPolicy):
            rows = driver.run_on_device(player, rows)
        else:
            rows = driver.run(player, range(rows), keep_going)
        self._steps += int(np.count_nonzero(driver.grid.real[:rows]))
        finished = driver.advance(rows)
        if not np.isfinite(finished.returns).all():
            raise Misfit("a reward is NaN or infinite")
        return finished
