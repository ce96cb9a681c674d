"""Trains to a step budget or a target return, and schedules evaluations and checkpoints."""

import math
from dataclasses import dataclass, field, replace

from rollbench.core.data.checkpoint import Checkpoint, Counters
from rollbench.core.data.messages import Draw, Episodes
from rollbench.core.metrics.diagnostics import DiagnosticsReading, Readings
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import Evaluation, Training
from rollbench.runtime.evaluation import EvaluationRules, Scorer
from rollbench.runtime.learning import LearnerSession
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.rates import copy_figures

MOST_EVALUATIONS = 500  # the most points that a learning curve keeps

_SHOWN_EVALUATIONS = 16  # the latest evaluations that are sent to the driver with each update
_SHOW_SECONDS = 0.5
# No periodic evaluation is postponed until they have cost this much in total.
_FREE_SECONDS, _FREE_STEPS = 5.0, 1_000_000


@dataclass(frozen=True)
class TrainingTask:
    """The task of training until a step budget is used up or a target return is reached."""

    max_steps: int
    target_return: float | None
    eval_every: int
    rules: EvaluationRules = field(default_factory=EvaluationRules)
    checkpoint_seconds: float | None = None
    earlier: Counters = field(default_factory=Counters)  # where a resumed run starts

    def start(self, run: LearnerSession) -> "TrainingSchedule":
        return TrainingSchedule(self, run)

    def is_scored_like(self, evaluation: Evaluation) -> bool:
        opponent = self.rules.opponent
        return evaluation.opponent == (opponent and opponent.name)

    def meets_target(self, evaluation: Evaluation) -> bool:
        return self.target_return is not None and evaluation.mean_return >= self.target_return

    def is_met_by(self, evaluation: Evaluation) -> bool:
        return evaluation.samples >= self.max_steps or self.meets_target(evaluation)


class CheckPacer:
    """Postpones periodic evaluations that would take much of a run, since training waits for them.

    After an evaluation that cost c, with T spent on training so far, the next one waits for √(c·T)
    more training. That balances their cost against the delay in noticing that the target is met.
    None is postponed until they have cost `free` in total.
    """

    def __init__(self, free: float) -> None:
        self._free = free
        self._spent = self._next = 0.0

    def allows(self, trained: float) -> bool:
        return trained >= self._next

    def checked(self, spent: float, trained: float) -> None:
        """Note that an evaluation has ended. `spent` and `trained` are total costs, in one unit."""
        cost, self._spent = spent - self._spent, spent
        if spent > self._free:
            self._next = trained + math.sqrt(cost * trained)


class TrainingSchedule:
    """Evaluates and checkpoints between the updates of a training run, and decides when it ends.

    Training waits for each evaluation, so the run ends with exactly the policy that was scored.
    """

    def __init__(self, task: TrainingTask, run: LearnerSession) -> None:
        self._task, self._run = task, run
        self._curve = task.earlier.curve
        self._readings = Readings(task.earlier.diagnostics, _SHOW_SECONDS)
        self._episodes = self._episodes_at_check = Episodes()
        self._scorer = Scorer(run, task.rules, task.target_return, self._show)
        self._pacer = CheckPacer(_FREE_SECONDS if run.source.parallel else _FREE_STEPS)
        self._checkpoint: Checkpoint | None = None
        self._started = run.timer.clock()
        self._checks = task.earlier.samples // task.eval_every
        self._checkpointed = -math.inf

    def reached(self, draw: Draw, waited: bool) -> bool:
        self._checkpoint, run, period = None, self._run, self._task.checkpoint_seconds
        self._read(draw)
        if ended := self._evaluate_if_due():
            self._readings.close_recent()
        if period and (ended or run.timer.clock() - self._checkpointed >= period):
            self._checkpointed = run.timer.clock()
            self._checkpoint = Checkpoint(self._now(), run.learner.state(), run.learner.weights())
        return ended

    def state(self) -> LearnerState:
        return LearnerState(
            "training",
            self._run.totals,
            self._run.timer.phases(),
            self._curve[-_SHOWN_EVALUATIONS:],
            self._readings.recent,
            self._checkpoint,
            self._scorer.progress,
        )

    def figures(self) -> Training:
        run, task, end = self._run, self._task, self._now()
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
        self._readings.add(DiagnosticsReading(self._samples, self._seconds, 1, ended, values))

    def _evaluate_if_due(self) -> bool:
        """Evaluate the policy if an evaluation is due, and return whether the run should end."""
        task, checks = self._task, self._samples // self._task.eval_every
        if self._samples >= task.max_steps:
            evaluation = self._scorer.full()
        elif checks > self._checks and self._pacer.allows(self._costs()[1]):
            evaluation = self._scorer.check(self._episodes.mean_since(self._episodes_at_check))
        else:
            return False
        evaluation = replace(evaluation, samples=self._samples, seconds=self._seconds)
        self._curve = _thinned((*self._curve, evaluation))
        if task.is_met_by(evaluation):
            return True
        self._scorer.resume()
        self._checks, self._episodes_at_check = checks, self._episodes
        self._pacer.checked(*self._costs())
        return False

    def _costs(self) -> tuple[float, float]:
        """Return the seconds spent so far on evaluation, and those spent on training.

        The serial backend must be repeatable, so it counts env steps and gradient rows instead.
        """
        run, scorer = self._run, self._scorer
        if run.source.parallel:
            return scorer.seconds, run.timer.clock() - self._started - scorer.seconds
        return scorer.steps, run.totals.rows * run.job.demand.passes

    def _show(self) -> None:
        self._run.source.show(self.state())

    def _now(self) -> Counters:
        earlier = self._task.earlier
        return replace(
            earlier,
            samples=self._samples,
            updates=earlier.updates + self._run.totals.updates,
            seconds=self._seconds,
            evaluation_seconds=earlier.evaluation_seconds + self._scorer.seconds,
            evaluation_steps=earlier.evaluation_steps + self._scorer.steps,
            curve=self._curve,
            diagnostics=tuple(self._readings.all),
        )


def _thinned(curve: tuple[Evaluation, ...]) -> tuple[Evaluation, ...]:
    """Drop one evaluation from a curve that is too long: the one whose neighbours are closest."""
    if len(curve) <= MOST_EVALUATIONS:
        return curve
    index = min(range(1, len(curve) - 1), key=lambda i: curve[i + 1].samples - curve[i - 1].samples)
    return curve[:index] + curve[index + 1 :]
