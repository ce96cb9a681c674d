"""Training to a step budget or a target return, with evaluations along the way."""

from dataclasses import dataclass

from rollbench.actors.evaluator import Evaluator
from rollbench.core.ledger import Ledger
from rollbench.core.measurements import Evaluation, Training
from rollbench.core.messages import Draw
from rollbench.runtime.learning import Run

SCREEN_EPISODES = 10
"""A periodic check plays this many, and goes on to a full evaluation if they meet the target."""


@dataclass(frozen=True)
class Train:
    max_steps: int
    target_return: float | None
    eval_every: int
    eval_episodes: int

    def start(self, run: Run) -> "Budget":
        return Budget(self, run)


class Budget:
    """Learning pauses for an evaluation, so the policy that is scored is the one that stands."""

    def __init__(self, task: Train, run: Run) -> None:
        collector = run.job.collector
        self.stage = "training"
        self._task = task
        self._run = run
        self._evaluator = Evaluator(
            collector.environment, collector.policy, run.job.evaluation_seeds()
        )
        self._started = run.timer.clock()
        self._evaluation_seconds = 0.0
        self._checks = 0
        self.curve: tuple[Evaluation, ...] = ()

    def reached(self, draw: Draw, waited: bool) -> bool:
        task, samples = self._task, self._run.totals.used
        if samples >= task.max_steps:
            self.curve += (self._evaluate(task.eval_episodes),)
            return True
        if samples // task.eval_every == self._checks:
            return False
        self._checks = samples // task.eval_every
        evaluation = self._evaluate(min(SCREEN_EPISODES, task.eval_episodes))
        if self._meets_target(evaluation):
            evaluation = self._evaluate(task.eval_episodes)
        self.curve += (evaluation,)
        return self._meets_target(evaluation)

    def figures(self) -> Training:
        run, final = self._run, self.curve[-1]
        return Training(
            seed=run.job.seed,
            samples=run.totals.used,
            seconds=final.seconds,
            evaluation_seconds=self._evaluation_seconds,
            evaluation_steps=self._evaluator.steps,
            updates=run.totals.updates,
            reached_target=None if self._task.target_return is None else self._meets_target(final),
            evaluation=final,
            curve=list(self.curve),
            policy_lag=run.totals.policy_lag,
            samples_per_insert=run.totals.samples_per_insert(run.job.prefill),
            device=run.learner.report(),
            ledger=Ledger(),
        )

    def _meets_target(self, evaluation: Evaluation) -> bool:
        target = self._task.target_return
        return target is not None and evaluation.mean_return >= target

    def _evaluate(self, episodes: int) -> Evaluation:
        run = self._run
        returns = self._evaluator.returns(run.learner.weights(), episodes)
        self._evaluation_seconds += run.timer.lap("blocked")
        seconds = run.timer.clock() - self._started
        mean, std = float(returns.mean()), float(returns.std())
        return Evaluation(mean, std, episodes, run.totals.used, seconds)
