"""Steps the env as an actor would: once to time and inspect it, and again to test its seeding."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from statistics import fmean, median
from typing import Any

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.surroundings import seed_globals
from rollbench.actors.trying_out import Handled
from rollbench.bench.checking.inspection import Inspector
from rollbench.bench.checking.watching import WatchedSource, watch
from rollbench.core.timers import PhaseTimer
from rollbench.results.checkup import Cost, Finding

_LEAST_STEPS = 3
_MOST_STEPS = 5000
_MOST_TWIN_STEPS = 1000
_SEEDING_SHARE = 0.5  # of the seconds


class Trial:
    """`when` says how far it got, for the watchdog, and for the message if the env breaks."""

    def __init__(self, environment: Environment, cost: Cost, seed: int, seconds: float) -> None:
        how = environment.vectorization  # one copy alone needs no subprocess, where none can see it
        self._environment = replace(environment, vectorization="sync" if how == "async" else how)
        self._cost, self._seed, self._seconds = cost, seed, seconds
        self._inspector: Inspector | None = None
        self._steps: list[float] = []
        self._resets: list[float] = []
        self.when = "as it was made"
        self.closing = ExitStack()

    @property
    def findings(self) -> list[Finding]:
        return self._inspector.findings if self._inspector else []

    def make(self) -> None:
        watched = WatchedSource.of(self._environment.source, self._watch)
        began = time.perf_counter()
        self._copy = self._made(replace(self._environment, source=watched), 0)
        self._cost.construction = time.perf_counter() - began

    def time_and_inspect(self) -> None:
        copy, cost, steps, resets = self._copy, self._cost, self._steps, self._resets
        self.when = "at the first reset"
        copy.reset(self._seed)
        cost.first_reset = resets.pop()
        rng, timer = np.random.default_rng(self._seed), PhaseTimer()
        deadline, samples, last_end = float("inf"), 0, 0
        while _goes_on(cost.steps, _MOST_STEPS, deadline):
            self.when = f"at step {cost.steps + 1:,}"
            copy.step(rng)
            cost.steps += 1
            samples += int(np.count_nonzero(copy.grid.real))
            if ended := int(np.count_nonzero(copy.grid.over)):
                cost.episodes, last_end = cost.episodes + ended, cost.steps
            if cost.first_step is None:
                cost.first_step, deadline = steps.pop(), time.perf_counter() + self._seconds
                timer.restart()
        timer.lap("env_step")
        usage = timer.usage(0)
        cost.step, cost.step_p99 = fmean(steps), float(np.percentile(steps, 99))
        # Time spent queuing for a core is not the env's waiting.
        idle = usage.seconds - usage.cpu - usage.starved
        cost.waiting = min(1.0, max(0.0, idle / (sum(steps) + sum(resets))))
        # The resets are spread over the finished episodes. A vector env's are within its steps.
        resetting = sum(resets) / last_end if last_end else 0.0
        cost.samples_per_second = samples / cost.steps / (cost.step + resetting)

        if not resets:
            self.when = "at a second reset"
            copy.reset(self._seed)
        cost.reset = median(resets)

    def first_difference(self, side_by_side: bool) -> str | None:
        """When two plays with one seed and the same actions first differ, if they do.

        Side by side, two copies take turns as an actor's do, which exposes state that they share.
        """
        self.when = "as it was made again"
        copy = self._made(self._environment, 0)
        first: Iterator[bytes] = self._play(copy)
        if side_by_side:
            self.when = "when a second copy was made beside the first"
            second = self._play(self._made(self._environment, self._cost.envs))
        else:
            first, second = iter(list(first)), self._play(copy)
        for step, (one, other) in enumerate(zip(first, second, strict=False)):
            if one != other:
                return f"at step {step:,}" if step else "at a reset with the same seed"
        return None

    def _play(self, copy: Handled) -> Iterator[bytes]:
        deadline = time.perf_counter() + _SEEDING_SHARE * self._seconds
        self.when = "at a reset with the same seed"
        yield copy.reset(self._seed)
        for step in count():
            if not _goes_on(step, _MOST_TWIN_STEPS, deadline):
                return
            self.when = f"at step {step + 1:,} of a second play"
            seed_globals(seeds := np.random.SeedSequence([self._seed, step]))
            yield copy.step(np.random.default_rng(seeds))

    def _made(self, environment: Environment, index: int) -> Handled:
        return self.closing.enter_context(closing(Handled(environment, index, self._cost.envs)))

    def _watch(self, env: Any) -> None:
        self._inspector = inspector = Inspector(env)
        for method, times in (("reset", self._resets), ("step", self._steps)):

            def seen(result: Any, seconds: float, times: list[float] = times) -> None:
                times.append(seconds)
                inspector.inspect(result, self.when)

            watch(env, method, seen)


def _goes_on(steps: int, most: int, deadline: float) -> bool:
    return steps < _LEAST_STEPS or (steps < most and time.perf_counter() < deadline)
