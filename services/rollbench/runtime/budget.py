"""Training to a step budget or a target return, with evaluations and checkpoints on the way."""

import math
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rollbench.actors.evaluator import Score
from rollbench.core.checkpoint import Checkpoint, Counters
from rollbench.core.diagnostics import Reading, Readings
from rollbench.core.ledger import Ledger
from rollbench.core.measurements import Evaluation, Training
from rollbench.core.messages import Draw, Episodes
from rollbench.runtime.evaluation import Evaluators
from rollbench.runtime.learning import Run
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.rates import copy_figures

MOST_EVALUATIONS = 500  # in a curve

_SHOWN_EVALUATIONS = 16  # that travel with each update
_SHOW_SECONDS = 0.5


@dataclass(frozen=True)
class Train:
    max_steps: int
    target_return: float | None
    eval_every: int
    eval_episodes: int
    eval_episode_steps: int = 30_000
    eval_actors: int = 1
    checkpoint_seconds: float | None = None
    earlier: Counters = field(default_factory=Counters)  # where a resumed run starts

    def start(self, run: Run) -> "Budget":
        return Budget(self, run)

    def meets_target(self, evaluation: Evaluation) -> bool:
        return self.target_return is not None and evaluation.mean_return >= self.target_return

    def is_met_by(self, evaluation: Evaluation) -> bool:
        return evaluation.samples >= self.max_steps or self.meets_target(evaluation)


class _Candidate(NamedTuple):
    """A policy under evaluation."""

    checkpoint: Checkpoint
    score: Future[Score]
    since: float  # when learning went on beside it


class Budget:
    """A run that meets its target goes back to the policy that was scored."""

    def __init__(self, task: Train, run: Run) -> None:
        self._task, self._run = task, run
        self._counters = task.earlier  # as of the latest evaluation
        self._readings = Readings(task.earlier.diagnostics, _SHOW_SECONDS)
        self._episodes = Episodes()
        self._evaluators = Evaluators(
            run, task.eval_episodes, task.eval_episode_steps, task.target_return, task.eval_actors
        )
        self._candidate: _Candidate | None = None
        self._checkpoint: Checkpoint | None = None
        self._started = run.timer.clock()
        self._checks = task.earlier.samples // task.eval_every
        self._checkpointed = -math.inf

    def reached(self, draw: Draw, waited: bool) -> bool:
        self._checkpoint, run, period = None, self._run, self._task.checkpoint_seconds
        self._read(draw)
        if final := self._check():
            self._readings.close_recent()
            self._counters = self._gone_back_to(final.counters)
            self._checkpoint = replace(final, counters=self._counters) if period else None
        elif period and run.timer.clock() - self._checkpointed >= period:
            self._checkpointed = run.timer.clock()
            self._checkpoint = Checkpoint(self._now(), run.learner.state(), run.learner.weights())
        return final is not None

    def state(self) -> LearnerState:
        return LearnerState(
            "training",
            self._run.totals,
            self._run.timer.phases(),
            self._counters.curve[-_SHOWN_EVALUATIONS:],
            self._readings.recent,
            self._checkpoint,
            self._evaluators.progress,
        )

    def figures(self) -> Training:
        run, task, end = self._run, self._task, self._counters
        final = end.curve[-1]
        alone = end.samples + end.surplus_samples - end.overlap_samples
        seconds_alone = final.seconds - end.evaluation_seconds - end.overlap_seconds
        return Training(
            seed=run.job.seed,
            samples=end.samples,
            resumed_at=task.earlier.samples,
            seconds=final.seconds,
            evaluation_seconds=end.evaluation_seconds,
            evaluation_steps=end.evaluation_steps,
            updates=end.updates,
            reached_target=None if task.target_return is None else task.meets_target(final),
            evaluation=final,
            curve=list(end.curve),
            policy_lag=run.totals.policy_lag,
            samples_per_insert=run.totals.samples_per_insert(run.job.demand.prefill),
            device=run.learner.report(),
            ledger=Ledger(),
            copies=copy_figures(None, run.source.snapshot()()),
            surplus_samples=end.surplus_samples,
            samples_per_second_without_evaluation=alone / seconds_alone,
        )

    @property
    def _samples(self) -> int:
        return self._task.earlier.samples + self._run.totals.used

    @property
    def _seconds(self) -> float:
        return self._task.earlier.seconds + self._run.timer.clock() - self._started

    def _read(self, draw: Draw) -> None:
        values, stats, before = dict(self._run.diagnostics), draw.stats, self._episodes
        if stats.used:
            values["policy_lag"] = stats.lag_sum / stats.used
        if ended := draw.episodes.count - before.count:
            values["episode_return"] = (draw.episodes.total_return - before.total_return) / ended
            values["episode_length"] = (draw.episodes.steps - before.steps) / ended
        self._episodes = draw.episodes
        self._readings.add(Reading(self._samples, self._seconds, 1, ended, values))

    def _check(self) -> Checkpoint | None:
        """The policy that ends the run, if there is one yet."""
        task, candidate = self._task, self._candidate
        spent = self._samples >= task.max_steps
        # A full evaluation is likely to end the run, so learning leaves the cores to it.
        due = candidate and (spent or candidate.score.done() or self._evaluators.short_of_cores)
        if candidate and due and self._conclude(candidate):
            return candidate.checkpoint
        checks = self._samples // task.eval_every
        if self._candidate or not (spent or checks > self._checks):
            return None
        self._checks, self._candidate = checks, (candidate := self._begin(full=spent))
        waits = spent or not self._run.source.parallel
        return candidate.checkpoint if waits and self._conclude(candidate) else None

    def _begin(self, full: bool) -> _Candidate:
        learner, task = self._run.learner, self._task
        may_be_saved = task.checkpoint_seconds and (full or task.target_return is not None)
        state = learner.state() if may_be_saved else {}
        checkpoint = Checkpoint(self._now(), state, learner.weights())
        score = self._evaluators.begin(checkpoint.weights, full, self._show)
        self._count_the_wait()
        return _Candidate(checkpoint, score, self._seconds)

    def _conclude(self, candidate: _Candidate) -> bool:
        """Waits for its score, and says whether that ends the run."""
        samples, counters = candidate.checkpoint.counters.samples, self._counters
        if self._samples > samples:
            self._counters = replace(
                counters,
                overlap_samples=counters.overlap_samples + self._samples - samples,
                overlap_seconds=counters.overlap_seconds + self._seconds - candidate.since,
            )
        while wait([candidate.score], _SHOW_SECONDS).not_done:
            self._show()
        score, self._candidate = candidate.score.result(), None
        self._count_the_wait()
        returns = np.array(score.returns)
        mean, std = float(returns.mean()), float(returns.std())
        evaluation = Evaluation(mean, std, len(returns), samples, self._seconds, score.cut)
        self._counters = replace(self._counters, curve=_thinned((*counters.curve, evaluation)))
        return self._task.is_met_by(evaluation)

    def _show(self) -> None:
        self._run.source.show(self.state())

    def _count_the_wait(self) -> None:
        waited = self._counters.evaluation_seconds + self._run.timer.lap("blocked")
        self._counters = replace(self._counters, evaluation_seconds=waited)

    def _now(self) -> Counters:
        earlier = self._task.earlier
        return replace(
            self._counters,
            samples=self._samples,
            updates=earlier.updates + self._run.totals.updates,
            seconds=self._seconds,
            evaluation_steps=earlier.evaluation_steps + self._evaluators.steps,
            diagnostics=tuple(self._readings.all),
        )

    def _gone_back_to(self, then: Counters) -> Counters:
        now = self._now()
        return replace(
            now,
            samples=then.samples,
            updates=then.updates,
            diagnostics=then.diagnostics,
            surplus_samples=now.surplus_samples + now.samples - then.samples,
        )


def _thinned(curve: tuple[Evaluation, ...]) -> tuple[Evaluation, ...]:
    """If there are too many, without the one whose neighbours are closest."""
    if len(curve) <= MOST_EVALUATIONS:
        return curve
    index = min(range(1, len(curve) - 1), key=lambda i: curve[i + 1].samples - curve[i - 1].samples)
    return curve[:index] + curve[index + 1 :]
