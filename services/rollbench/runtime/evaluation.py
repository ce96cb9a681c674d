"""The learner's side of an evaluation: what the actors must play, and what their scores come to."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rollbench.core.evaluation import Episode, FrozenPolicy, Order, Play, Resume, Score
from rollbench.core.measurements import Evaluation
from rollbench.core.policy import Acting
from rollbench.runtime.learning import Run
from rollbench.runtime.progress import Evaluating

SCREEN_EPISODES = 10
"""A periodic check plays this many, and goes on to a full evaluation if they meet the target."""

_CLEARLY_BETTER = 2.0  # standard errors
_SHUFFLES, _MOST_COMPARED = 999, 50


@dataclass(frozen=True)
class Opponent:
    name: str  # as --opponent was given
    policy: FrozenPolicy | None = None  # with None, it makes random legal moves


@dataclass(frozen=True)
class Rules:
    """How a training run's policy is scored."""

    episodes: int = 100  # of a full evaluation
    longest: int = 30_000  # steps after which an episode is cut off
    most_actors: int = 8
    opponent: Opponent | None = None  # in a turn-based game


class Scorer:
    """Has the actors score the learner's present policy. They collect nothing until `resume`."""

    def __init__(
        self, run: Run, rules: Rules, target: float | None, show: Callable[[], None]
    ) -> None:
        self.progress: Evaluating | None = None
        self.steps = 0  # in all evaluations so far
        self.seconds = 0.0  # likewise
        self._run, self._rules, self._show = run, rules, show
        self._target = math.inf if target is None else target
        self._collecting = True

    def check(self, training_return: float | None) -> Evaluation:
        """Plays a few episodes, and if those meet the target, a full evaluation.

        Training episodes are played by sampling, so they show for free whether that is worth a try.
        """
        episodes = min(SCREEN_EPISODES, self._rules.episodes)
        played: dict[Acting, list[Episode]] = {"greedy": self._play("greedy", episodes)}
        greedy_return = np.mean([each.learner_return for each in played["greedy"]])
        promising = training_return is not None and training_return > greedy_return
        if promising and self._run.job.collector.policy.stochastic:
            played["sampled"] = self._play("sampled", episodes)
        screen = self._evaluation(played)
        return self.full() if screen.mean_return >= self._target else screen

    def full(self) -> Evaluation:
        """Sampling gets a few episodes, and as many as greedy acting if those are ahead."""
        episodes = self._rules.episodes
        played: dict[Acting, list[Episode]] = {"greedy": self._play("greedy", episodes)}
        if self._run.job.collector.policy.stochastic:
            played["sampled"] = self._play("sampled", min(SCREEN_EPISODES, episodes))
            if episodes > SCREEN_EPISODES and _mean(played["sampled"]) > _mean(played["greedy"]):
                played["sampled"] = self._play("sampled", episodes)
        return self._evaluation(played)

    def resume(self) -> None:
        self._carry_out(Resume(), 0, 0)
        self._collecting = True

    def _play(self, acting: Acting, episodes: int) -> list[Episode]:
        """Against an opponent, every seat gets the same number of games."""
        run, rules = self._run, self._rules
        collector, opponent = run.job.collector, rules.opponent
        seats = list(range(collector.environment.seats)) if opponent else [None]
        share = math.ceil(episodes / len(seats))
        played: list[Episode] = []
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
            score = self._fulfil(order, len(played), share * len(seats))
            if _in_step(score.by_copy):
                score = self._fulfil(replace(order, rounds=share), len(played), share * len(seats))
            played += score.episodes
        return played

    def _fulfil(self, order: Play, finished: int, total: int) -> Score:
        """Orders again whatever is missing, as it is when an actor is lost."""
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
                self.progress = Evaluating(done, total, score.steps, self._rules.longest)
                self._show()
        waited = run.timer.lap("blocked")
        # Actors finish the rollouts that they have permits for first, and that is training time.
        draining = self._collecting and run.source.parallel
        self.seconds += min(waited, score.seconds) if draining else waited
        self.steps += score.steps
        self.progress, self._collecting = None, False
        return score

    def _evaluation(self, played: dict[Acting, list[Episode]]) -> Evaluation:
        """Its `samples` and `seconds` are left at zero."""
        acting = self._better(played)
        episodes, opponent = played[acting], self._rules.opponent
        scores = [each.score for each in episodes]
        learner_returns = [each.learner_return for each in episodes]
        # A recorder adds up the same rewards in another precision.
        differ = not np.allclose(scores, learner_returns, rtol=1e-4, atol=1e-4)
        evaluation = Evaluation(
            mean_return=float(np.mean(scores)),
            std_return=float(np.std(scores)),
            episodes=len(episodes),
            samples=0,
            seconds=0.0,
            cut=sum(each.cut for each in episodes),
            acting=acting,
            greedy_return=_mean(played["greedy"]),
            sampled_return=_mean(played["sampled"]) if "sampled" in played else None,
            learner_return=float(np.mean(learner_returns)) if differ else None,
        )
        if opponent is None:
            return evaluation
        wins, draws, losses = (sum(e.outcome == each for e in episodes) for each in (1, 0, -1))
        return replace(evaluation, opponent=opponent.name, wins=wins, draws=draws, losses=losses)

    def _better(self, played: dict[Acting, list[Episode]]) -> Acting:
        """Greedy acting is repeatable, so sampling must be clearly better, or meet the target."""
        if "sampled" not in played:
            return "greedy"
        greedy, sampled = (np.array([each.score for each in way]) for way in played.values())
        error = math.sqrt(greedy.var() / len(greedy) + sampled.var() / len(sampled))
        clearly = sampled.mean() - greedy.mean() > _CLEARLY_BETTER * error + _rounding(greedy)
        only_one_to_meet = sampled.mean() >= self._target > greedy.mean()
        return "sampled" if clearly or only_one_to_meet else "greedy"


def _mean(episodes: list[Episode]) -> float:
    return float(np.mean([each.score for each in episodes]))


def _rounding(scores: np.ndarray) -> float:
    return 1e-9 * float(np.abs(scores).max())


def _in_step(by_copy: list[list[Episode]]) -> bool:
    """Whether the copies' returns rise and fall together, from one episode to the next.

    They do if each copy works through the same list of problems. A few episodes from many copies
    then cover only a few problems, and one copy must play them all in turn.

    This is Friedman's test on each copy's ranks, with a p-value of 0.001 by permutation.
    """
    by_copy = [played for played in by_copy if len(played) > 1][:_MOST_COMPARED]
    if len(by_copy) < 2:
        return False
    rounds = min(_MOST_COMPARED, *map(len, by_copy))
    scores = np.array([[each.score for each in played[:rounds]] for played in by_copy])
    gaps = scores[:, :, None] - scores[:, None, :]
    ranks = np.where(np.abs(gaps) > _rounding(scores), np.sign(gaps), 0).sum(2)
    shuffled = np.random.default_rng(0).permuted(np.tile(ranks, (_SHUFFLES, 1, 1)), axis=2)
    agreement, by_chance = (np.square(each.sum(-2)).sum(-1) for each in (ranks, shuffled))
    return bool(agreement > by_chance.max())
