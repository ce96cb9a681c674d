"""Decides which evaluation episodes the actors play, and turns their returns into a score."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rollbench.core.data.evaluation import Episode, FrozenPolicy, Order, Play, Resume, Score
from rollbench.core.metrics.measurements import Evaluation
from rollbench.core.models.policy import Acting
from rollbench.runtime.learning import LearnerSession
from rollbench.runtime.problem_lists import copies_are_in_step, drift_of
from rollbench.runtime.progress import Evaluating

SCREEN_EPISODES = 10
"""A periodic check plays this many episodes, and a full evaluation if they meet the target."""

_CLEARLY_BETTER = 2.0  # sampling must beat greedy acting by this many standard errors
_MOST_IN_TURN = 10  # one env copy plays at most this many times the episodes that were asked for


@dataclass(frozen=True)
class Opponent:
    name: str  # as --opponent was given
    policy: FrozenPolicy | None = None  # with None, it makes random legal moves


@dataclass(frozen=True)
class EvaluationRules:
    """The settings for evaluating a training run's policy."""

    episodes: int = 100  # the episodes in a full evaluation
    longest: int = 30_000  # steps after which an episode is cut off
    most_actors: int = 8
    opponent: Opponent | None = None  # in a turn-based game


@dataclass(frozen=True)
class _Played:
    """The evaluation episodes that were played with greedy actions, or those with sampled ones."""

    episodes: list[Episode]
    has_lives: bool
    in_turn: bool  # one copy played them all, since the copies go through one list of problems
    drift: float  # the gap between the mean returns of the two halves, or 0 if it is only noise

    @property
    def mean(self) -> float:
        return float(_returns(self.episodes).mean())

    @property
    def spread(self) -> float:
        return float(_returns(self.episodes).std())


class Scorer:
    """Has the actors evaluate the current policy. They collect no rollouts until `resume`."""

    def __init__(
        self,
        run: LearnerSession,
        rules: EvaluationRules,
        target: float | None,
        show: Callable[[], None],
    ) -> None:
        self.progress: Evaluating | None = None
        self.steps = 0  # the env steps of all evaluations so far
        self.seconds = 0.0  # the time that training has waited for them
        self._run, self._rules, self._show = run, rules, show
        self._target = math.inf if target is None else target
        self._collecting = True
        self._acting: Acting = "greedy"

    def check(self, training_return: float | None) -> Evaluation:
        """Play a few episodes, and go on to a full evaluation if they meet the target.

        Training episodes use sampled actions, so sampling is tried only if `training_return` is
        above the greedy return.
        """
        episodes = min(SCREEN_EPISODES, self._rules.episodes)
        greedy, sampled = self._play("greedy", episodes), None
        greedy_return = np.mean([each.learner_return for each in greedy.episodes])
        promising = training_return is not None and training_return > greedy_return
        if promising and self._run.job.collector.policy.stochastic:
            sampled = self._play("sampled", episodes)
            if sampled.has_lives != greedy.has_lives:
                return self.check(training_return)
        screen = self._evaluation(greedy, sampled)
        return self.full() if screen.mean_return >= self._target else screen

    def full(self) -> Evaluation:
        """Evaluate greedy actions in full, and sampled ones too if a few episodes score higher."""
        episodes = self._rules.episodes
        greedy, sampled = self._play("greedy", episodes), None
        if self._run.job.collector.policy.stochastic:
            if episodes > SCREEN_EPISODES and not greedy.in_turn:
                sampled = self._play("sampled", SCREEN_EPISODES)
            if sampled is None or sampled.mean > greedy.mean:
                sampled = self._play("sampled", episodes, greedy.in_turn)
            if sampled.has_lives != greedy.has_lives:  # the first game has only just ended
                return self.full()
        return self._evaluation(greedy, sampled)

    def resume(self) -> None:
        self._carry_out(Resume(), 0, 0)
        self._collecting = True

    def _play(self, acting: Acting, episodes: int, in_turn: bool = False) -> _Played:
        """Have the actors play so many episodes, shared equally among the seats of a game.

        With `in_turn`, a single env copy plays them all. That is also done if the copies turn out
        to be going through the same list of problems.
        """
        run, rules = self._run, self._rules
        collector, opponent = run.job.collector, rules.opponent
        seats = list(range(collector.environment.seats)) if opponent else [None]
        share = math.ceil(episodes / len(seats))
        played: list[Episode] = []
        drift, self._acting = 0.0, acting
        for seat in seats:
            order = Play(
                FrozenPolicy(collector.policy, run.learner.weights(), acting),
                episodes=share,
                longest=rules.longest,
                envs=collector.envs,
                most_actors=rules.most_actors,
                rounds=2 if episodes > SCREEN_EPISODES else 1,
                seat=seat,
                opponent=opponent.policy if opponent else None,
            )
            if not in_turn:
                score = self._fulfil(order, len(played), share * len(seats))
                in_turn = copies_are_in_step(_returns_by_copy(score))
            if in_turn:
                score = self._play_in_turn(order)
                drift = max(drift, drift_of(_returns(score.episodes)))
            played += score.episodes
        return _Played(played, score.has_lives, in_turn, drift)

    def _play_in_turn(self, order: Play) -> Score:
        """Have one env copy play until its mean return stops drifting, up to a limit."""
        score = Score()
        while (done := len(score.episodes)) < _MOST_IN_TURN * order.episodes:
            more = replace(order, rounds=order.episodes)
            score = Score.join([score, self._fulfil(more, done, done + order.episodes)])
            if not drift_of(_returns(score.episodes)):
                break
        return score

    def _fulfil(self, order: Play, finished: int, total: int) -> Score:
        """Carry out an order, and order again any episodes that a lost actor did not finish."""
        score = Score()
        while (done := len(score.episodes)) < order.episodes:
            rest = replace(order, episodes=order.episodes - done)
            score = Score.join([score, self._carry_out(rest, finished + done, total)])
        return score

    def _carry_out(self, order: Order, finished: int, total: int) -> Score:
        run, score = self._run, Score()
        run.timer.lap("transport")
        for score in run.source.evaluate(order):
            if (done := finished + len(score.episodes)) < total:
                self.progress = Evaluating(
                    done, total, score.steps, self._rules.longest, self._acting
                )
                self._show()
        waited = run.timer.lap("blocked")
        # Actors finish the rollouts that they have permits for first, and that is training time.
        draining = self._collecting and run.source.parallel
        self.seconds += min(waited, score.seconds) if draining else waited
        self.steps += score.steps
        self.progress, self._collecting = None, False
        return score

    def _evaluation(self, greedy: _Played, sampled: _Played | None) -> Evaluation:
        """Summarise the better way of acting. The caller fills in `samples` and `seconds`."""
        chosen = sampled if sampled and self._is_better(sampled, greedy) else greedy
        episodes, opponent = chosen.episodes, self._rules.opponent
        learner_returns = [each.learner_return for each in episodes]
        # An env's own episode statistics may add up the same rewards in another precision.
        differ = not np.allclose(_returns(episodes), learner_returns, rtol=1e-4, atol=1e-4)
        evaluation = Evaluation(
            mean_return=chosen.mean,
            std_return=float(_returns(episodes).std()),
            episodes=len(episodes),
            samples=0,
            seconds=0.0,
            cut=sum(each.cut for each in episodes),
            acting="greedy" if chosen is greedy else "sampled",
            greedy_return=greedy.mean,
            sampled_return=sampled.mean if sampled else None,
            sampled_episodes=len(sampled.episodes) if sampled else 0,
            learner_return=float(np.mean(learner_returns)) if differ else None,
            drift=chosen.drift,
        )
        if opponent is None:
            return evaluation
        wins, draws, losses = (sum(e.outcome == each for e in episodes) for each in (1, 0, -1))
        return replace(evaluation, opponent=opponent.name, wins=wins, draws=draws, losses=losses)

    def _is_better(self, sampled: _Played, greedy: _Played) -> bool:
        """Return whether sampled actions clearly beat greedy ones, or alone meet the target."""
        # Where the problems come in turn, the two ways may have met different ones.
        doubt = sum(max(each.spread, 2 * each.drift) for each in (sampled, greedy) if each.drift)
        error = math.hypot(*(e.spread / math.sqrt(len(e.episodes)) for e in (sampled, greedy)))
        margin = sampled.mean - greedy.mean - doubt - 1e-9 * abs(greedy.mean)
        only_one_to_meet = sampled.mean >= self._target > greedy.mean
        return margin > (0 if only_one_to_meet else _CLEARLY_BETTER * error)


def _returns(episodes: list[Episode]) -> NDArray[np.float64]:
    return np.array([each.score for each in episodes], np.float64)


def _returns_by_copy(score: Score) -> list[NDArray[np.float64]]:
    return [_returns(played) for played in score.by_copy]
