"""Scores snapshots of the policy: on Ray beside the learning, and otherwise in turn with it."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from statistics import fmean

from rollbench.actors.evaluator import Evaluator, EvaluatorApart, Score
from rollbench.core.weights import Weights
from rollbench.runtime.learning import Run
from rollbench.runtime.progress import Evaluating

SCREEN_EPISODES = 10
"""A periodic check plays this many, and goes on to a full evaluation if they meet the target."""

_WORTH_A_PROCESS = 2.0  # seconds of work


class Evaluators:
    def __init__(
        self, run: Run, episodes: int, longest: int, target: float | None, most_processes: int
    ) -> None:
        """A full evaluation plays `episodes`, and cuts each off after `longest` steps."""
        self.progress: Evaluating | None = None
        self.short_of_cores = False  # in a full evaluation
        self.steps = 0
        self._run, self._episodes, self._longest, self._target = run, episodes, longest, target
        self._most = min(most_processes, run.job.actors) if run.source.parallel else 1
        self._evaluators = [self._evaluator(0)]
        self._threads = ThreadPoolExecutor(self._most, "evaluation")
        run.closing.callback(self._threads.shutdown, wait=False)
        self._episode_seconds = 0.0  # in one process, the last time

    def begin(self, weights: Weights, full: bool, show: Callable[[], None]) -> Future[Score]:
        """In one process, this returns when it is done, and calls `show` meanwhile."""
        self.short_of_cores = False
        if isinstance(first := self._evaluators[0], EvaluatorApart):
            first.wait_until_up()  # or a quick learner would run far past its first check
        if self._run.source.parallel:
            return self._threads.submit(self._score, weights, full, lambda: None)
        done: Future[Score] = Future()
        done.set_result(self._score(weights, full, show))
        return done

    def _score(self, weights: Weights, full: bool, show: Callable[[], None]) -> Score:
        if not full:
            screen = self._play(weights, min(SCREEN_EPISODES, self._episodes), show, full=False)
            if self._target is None or fmean(screen.returns) < self._target:
                return screen
        return self._play(weights, self._episodes, show, full=True)

    def _play(self, weights: Weights, episodes: int, show: Callable[[], None], full: bool) -> Score:
        worth = int(episodes * self._episode_seconds / _WORTH_A_PROCESS) * full
        count = max(1, min(worth, self._most, episodes))
        self._evaluators += map(self._evaluator, range(len(self._evaluators), count))
        scores, began = [Score() for _ in range(count)], time.monotonic()

        def play(index: int) -> None:
            share = len(range(index, episodes, count))
            for score in self._evaluators[index].play(weights, share):
                scores[index] = score
                total = _joined(scores)
                if (finished := len(total.returns)) < episodes:
                    self.progress = Evaluating(finished, episodes, total.steps, self._longest)
                    self.short_of_cores |= full and score.crowded
                    show()

        others = [self._threads.submit(play, index) for index in range(1, count)]
        play(0)
        for each in others:
            each.result()
        self._episode_seconds = (time.monotonic() - began) * count / episodes
        self.progress, total = None, _joined(scores)
        self.steps += total.steps
        return total

    def _evaluator(self, index: int) -> Evaluator | EvaluatorApart:
        """Its copies get the numbers after the actors', and a process to themselves if they can."""
        run, job, each = self._run, self._run.job, self._run.job.collector
        first = (job.actors + index) * each.envs
        recipe = partial(Evaluator, each, job.evaluation_seeds(index), first, self._longest)
        environment = each.environment
        here = environment.source.is_callers or environment.vectorization == "async"
        if here and not run.source.parallel:
            return recipe(run.watchdog)
        return run.closing.enter_context(closing(EvaluatorApart(recipe, job.step_timeout)))


def _joined(scores: list[Score]) -> Score:
    returns = [value for each in scores for value in each.returns]
    return Score(returns, sum(each.cut for each in scores), sum(each.steps for each in scores))
