"""Training to a step budget or a target return, with evaluations and checkpoints on the way."""

import math
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rollbench.actors.evaluator import Evaluator, EvaluatorApart
from rollbench.core.checkpoint import Checkpoint, Counters
from rollbench.core.ledger import Ledger
from rollbench.core.measurements import Evaluation, Training
from rollbench.core.messages import Draw
from rollbench.runtime.learning import Run
from rollbench.runtime.progress import Evaluating, LearnerState
from rollbench.runtime.rates import copy_figures

SCREEN_EPISODES = 10
"""A periodic check plays this many, and goes on to a full evaluation if they meet the target."""


@dataclass(frozen=True)
class Train:
    max_steps: int
    target_return: float | None
    eval_every: int
    eval_episodes: int
    eval_episode_steps: int = 30_000
    checkpoint_seconds: float | None = None
    earlier: Counters = field(default_factory=Counters)  # where a resumed run starts

    def start(self, run: Run) -> "Budget":
        return Budget(self, run)

    def meets_target(self, evaluation: Evaluation) -> bool:
        return self.target_return is not None and evaluation.mean_return >= self.target_return

    def is_met_by(self, evaluation: Evaluation) -> bool:
        return evaluation.samples >= self.max_steps or self.meets_target(evaluation)


class Budget:
    """Learning pauses for an evaluation, so the policy that is scored is the one that stands."""

    def __init__(self, task: Train, run: Run) -> None:
        self.stage = "training"
        self.curve = task.earlier.curve
        self.checkpoint: Checkpoint | None = None
        self._task = task
        self._run = run
        self._evaluator = _evaluator(run, task.eval_episode_steps)
        self._evaluation_steps = 0
        self._started = run.timer.clock()
        self._evaluation_seconds = 0.0
        self._checks = task.earlier.samples // task.eval_every
        self._checkpointed = -math.inf

    def reached(self, draw: Draw, waited: bool) -> bool:
        reached, run, period = self._check(), self._run, self._task.checkpoint_seconds
        self.checkpoint = None
        if period and (reached or run.timer.clock() - self._checkpointed >= period):
            self._checkpointed = run.timer.clock()
            self.checkpoint = Checkpoint(
                self._counters(), run.learner.state(), run.learner.weights()
            )
        return reached

    def figures(self) -> Training:
        run, task, counters, final = self._run, self._task, self._counters(), self.curve[-1]
        return Training(
            seed=run.job.seed,
            samples=counters.samples,
            resumed_at=task.earlier.samples,
            seconds=final.seconds,
            evaluation_seconds=counters.evaluation_seconds,
            evaluation_steps=counters.evaluation_steps,
            updates=counters.updates,
            reached_target=None if task.target_return is None else task.meets_target(final),
            evaluation=final,
            curve=list(self.curve),
            policy_lag=run.totals.policy_lag,
            samples_per_insert=run.totals.samples_per_insert(run.job.demand.prefill),
            device=run.learner.report(),
            ledger=Ledger(),
            copies=copy_figures(None, run.source.snapshot()()),
        )

    def _check(self) -> bool:
        task = self._task
        samples = task.earlier.samples + self._run.totals.used
        if samples >= task.max_steps:
            evaluation = self._evaluate(task.eval_episodes)
        elif samples // task.eval_every > self._checks:
            self._checks = samples // task.eval_every
            evaluation = self._evaluate(min(SCREEN_EPISODES, task.eval_episodes))
            if task.meets_target(evaluation):
                evaluation = self._evaluate(task.eval_episodes)
        else:
            return False
        self.curve += (evaluation,)
        return task.is_met_by(evaluation)

    def _evaluate(self, episodes: int) -> Evaluation:
        run, longest = self._run, self._task.eval_episode_steps
        for score in self._evaluator.play(run.learner.weights(), episodes):
            if len(score.returns) < episodes:
                so_far = Evaluating(len(score.returns), episodes, score.steps, longest)
                phases = run.timer.phases()
                run.source.show(
                    LearnerState(self.stage, self.curve, run.totals, phases, None, so_far)
                )
        self._evaluation_steps += score.steps
        self._evaluation_seconds += run.timer.lap("blocked")
        now, returns = self._counters(), np.array(score.returns)
        mean, std = float(returns.mean()), float(returns.std())
        return Evaluation(mean, std, episodes, now.samples, now.seconds, score.cut)

    def _counters(self) -> Counters:
        earlier, run = self._task.earlier, self._run
        return Counters(
            earlier.samples + run.totals.used,
            earlier.updates + run.totals.updates,
            earlier.seconds + run.timer.clock() - self._started,
            earlier.evaluation_seconds + self._evaluation_seconds,
            earlier.evaluation_steps + self._evaluation_steps,
            self.curve,
        )


def _evaluator(run: Run, longest: int) -> Evaluator | EvaluatorApart:
    """Its copies get the numbers after the actors', and a process without others if they can."""
    job, each = run.job, run.job.collector
    recipe = partial(Evaluator, each, job.evaluation_seeds(), job.actors * each.envs, longest)
    environment = each.environment
    if run.source.parallel or environment.source.is_callers or environment.vectorization == "async":
        return recipe(run.watchdog)
    apart = EvaluatorApart(recipe, job.step_timeout, run.watchdog)
    return run.closing.enter_context(closing(apart))
