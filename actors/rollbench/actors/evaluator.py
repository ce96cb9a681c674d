"""Scores a policy acting deterministically, on envs and seeds of its own."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rollbench.actors.collector import CollectorSettings
from rollbench.actors.grid import Grid
from rollbench.actors.stepping import open_envs
from rollbench.core.errors import Hung, Misfit
from rollbench.core.isolation import Subprocess
from rollbench.core.timers import PhaseTimer
from rollbench.core.watchdog import Watchdog, building_seconds
from rollbench.core.weights import Weights

_MOST_ENVS = 10  # but for a vector env's
_REPORT_SECONDS = 0.5
_CROWDED = 0.2  # of its time


@dataclass
class Score:
    """Of an evaluation, finished or not."""

    returns: list[float] = field(default_factory=list)
    cut: int = 0  # of those episodes, at the limit of steps
    steps: int = 0  # samples' worth
    crowded: bool = False  # whether it has had to queue for a core


@dataclass(frozen=True)
class Evaluator:
    """It has no more envs at once than an actor has, and only while it evaluates."""

    settings: CollectorSettings
    seeds: np.random.SeedSequence
    first_index: int
    longest: int
    watchdog: Watchdog

    def play(self, weights: Weights, episodes: int) -> Iterator[Score]:
        """Episodes that no earlier call has seen. Yields the score now and then, and last."""
        environment, watchdog, score = self.settings.environment, self.watchdog, Score()
        most = episodes if environment.vectorization == "native" else min(episodes, _MOST_ENVS)
        rounds = math.ceil(episodes / min(self.settings.envs, most))
        count = environment.fixed_envs or math.ceil(episodes / rounds)
        policy = self.settings.policy.build(1, count * environment.width)
        policy.load(weights)
        grid = Grid(1, count, environment.spaces.observations, environment.agents)
        with watchdog.building(count):
            envs = open_envs(environment, count, PhaseTimer(), self.seeds, self.first_index)
        reported, timer = time.monotonic(), PhaseTimer()
        try:
            # One episode per env and round. Taking the first to finish would favour short ones.
            while (wanted := episodes - len(score.returns)) > 0:
                with watchdog.building(count):
                    envs.reset(self.seeds.spawn(1)[0], grid)
                totals, running = np.zeros(count), np.ones(count, bool)
                grid.starts[0] = True
                with watchdog.stepping(lambda: (score.steps, envs.turn)):
                    for _ in range(self.longest):
                        envs.step(policy.act(grid.obs[0], grid.starts[0], 0), grid, 0)
                        score.steps += int(np.count_nonzero(grid.real))
                        totals += np.where(running, grid.scores[0], 0)
                        running &= ~grid.over[0]
                        grid.advance(1)
                        if not running.any():
                            break
                        if time.monotonic() - reported > _REPORT_SECONDS:
                            reported = time.monotonic()
                            timer.lap("env_step")
                            usage = timer.usage(score.steps)
                            score.crowded = usage.starved > _CROWDED * usage.seconds
                            yield score
                score.returns += totals[:wanted].tolist()
                score.cut += int(np.count_nonzero(running[:wanted]))
        except Misfit as error:
            raise Misfit(f"in evaluation: {error}") from None
        finally:
            watchdog.close(envs.close, count)
        yield score


class EvaluatorApart:
    """The same in a subprocess, which starts to load at once. Any one thread may use it."""

    def __init__(self, recipe: Callable[[Watchdog], Evaluator], step_timeout: float) -> None:
        self._process = Subprocess("the evaluation", partial(_Served, recipe, step_timeout))
        self._process.begin()
        self._patience = math.ceil(building_seconds(step_timeout, 3 * _MOST_ENVS))
        self._built = False

    def wait_until_up(self) -> None:
        if not self._built:
            self._built = self._receive() is None

    def play(self, weights: Weights, episodes: int) -> Iterator[Score]:
        self.wait_until_up()
        self._process.send("begin", weights, episodes)
        while (score := self._receive()) is not None:
            yield score
            self._process.send("next")

    def close(self) -> None:
        self._process.stop()

    def _receive(self) -> Score | None:
        """The subprocess has a watchdog. This deadline is for a hang that it cannot interrupt."""
        # A second at a time, so that a pause of the whole machine does not count.
        if not any(self._process.connection.poll(1) for _ in range(self._patience)):
            raise Hung(f"the evaluation gave no sign of life for {self._patience} s")
        score: Score | None = self._process.receive()
        return score


class _Served:
    def __init__(self, recipe: Callable[[Watchdog], Evaluator], step_timeout: float) -> None:
        self._evaluator = recipe(Watchdog(step_timeout).__enter__())  # for the process's life

    def begin(self, weights: Weights, episodes: int) -> Score | None:
        self._scores = self._evaluator.play(weights, episodes)
        return self.next()

    def next(self) -> Score | None:
        return next(self._scores, None)
