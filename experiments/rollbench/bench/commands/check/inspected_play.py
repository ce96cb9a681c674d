"""Steps an env as an actor would: once to time and inspect it, and again to test its seeding."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.surroundings import seed_globals
from rollbench.actors.inspection.defects import Inspector
from rollbench.actors.inspection.start_up import MOST_PAUSES, are_start_up, long_pauses
from rollbench.actors.inspection.trying_out import RandomPlay
from rollbench.actors.inspection.watching import WatchedSource, watch
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.results.checkup import Cost, Finding

_LEAST_STEPS = 3
_MOST_STEPS = 5000
_MOST_TWIN_STEPS = 1000
_SEEDING_SHARE = 0.5  # the share of --seconds that the seeding test may take
_MAX_EXTENSION = 5  # play up to this many times --seconds to see whether a pause recurs
_POLL_SECONDS = 0.1


class _Step(NamedTuple):
    seconds: float
    reset_seconds: float  # the time of any reset after the step
    samples: int
    ended: bool  # True if the step ended an episode


class InspectedPlay:
    """Plays an env with random actions, measures its cost and checks the values that it returns.

    `when` describes the current stage, such as "at step 3". The watchdog uses it to detect
    progress, and error messages quote it.
    """

    def __init__(self, environment: Environment, cost: Cost, seed: int, seconds: float) -> None:
        # The env runs in this process even with "async", so that its values can be inspected.
        how = environment.vectorization
        self._environment = replace(environment, vectorization="sync" if how == "async" else how)
        self._cost, self._seed, self._seconds = cost, seed, seconds
        self._inspector: Inspector | None = None
        self._steps: list[float] = []
        self._resets: list[float] = []
        self.when = "while it was created"
        self.saw_mask = False  # True if the env returned an action mask that was not expected
        self.closing = ExitStack()

    @property
    def findings(self) -> list[Finding]:
        defects = self._inspector.defects if self._inspector else []
        return [Finding(**defect._asdict()) for defect in defects]

    def make(self) -> None:
        watched = WatchedSource.of(self._environment.source, self._watch)
        began = time.perf_counter()
        self._copy = self._made(replace(self._environment, source=watched), 0)
        self._cost.construction = time.perf_counter() - began

    def time_and_inspect(self) -> None:
        copy, cost, resets = self._copy, self._cost, self._resets
        self.when = "at the first reset"
        copy.reset(self._seed)
        cost.first_reset = resets.pop()
        rng, timer = np.random.default_rng(self._seed), PhaseTimer()
        first = self._timed_step(rng)
        cost.first_step = first.seconds
        timer.restart()
        later = self._later_steps(rng)
        timer.lap("env_step")
        usage = timer.usage(0)

        steps, resetting, samples, ended = map(np.array, zip(*later, strict=True))
        pauses = long_pauses(steps + resetting)
        if are_start_up(pauses, len(later), np.flatnonzero(ended)):
            cost.start_up = float((steps + resetting)[pauses].sum())
            steps, resetting, samples, ended = (
                np.delete(each, pauses) for each in (steps, resetting, samples, ended)
            )
        cost.step, cost.step_p99 = float(steps.mean()), float(np.percentile(steps, 99))
        # Time spent queuing for a core is not the env's waiting.
        idle = usage.seconds - usage.cpu - usage.known_starved
        in_the_env = sum(each.seconds + each.reset_seconds for each in later)
        cost.waiting = min(1.0, max(0.0, idle / in_the_env))
        # The resets are spread over the finished episodes. A vector env's are within its steps.
        finished_steps = np.flatnonzero(ended)[-1] + 2 if ended.any() else 1
        resets_per_step = (first.reset_seconds + resetting.sum()) / finished_steps
        cost.samples_per_second = float(samples.mean() / (cost.step + resets_per_step))

        if not resets:
            self.when = "at a second reset"
            copy.reset(self._seed)
        cost.reset = median(resets)

    def _later_steps(self, rng: np.random.Generator) -> list[_Step]:
        """Step for the configured time, and longer if it is unclear whether a long pause recurs."""
        steps: list[_Step] = []
        began = time.perf_counter()
        while _should_continue(len(steps) + 1, _MOST_STEPS, began + self._seconds):
            steps.append(self._timed_step(rng))
        pauses = long_pauses(np.array([each.seconds + each.reset_seconds for each in steps]))
        paused = sum(steps[index].seconds + steps[index].reset_seconds for index in pauses)
        while 0 < len(pauses) <= MOST_PAUSES:
            elapsed, ends = time.perf_counter() - began, np.flatnonzero([s.ended for s in steps])
            settled = are_start_up(pauses, len(steps), ends)
            if elapsed > paused + self._seconds * (0.5 if settled else _MAX_EXTENSION):
                break
            if settled and len(steps) >= _MOST_STEPS:
                break
            until = time.perf_counter() + _POLL_SECONDS
            while time.perf_counter() < until:
                steps.append(self._timed_step(rng))
            pauses = long_pauses(np.array([each.seconds + each.reset_seconds for each in steps]))
        return steps

    def _timed_step(self, rng: np.random.Generator) -> _Step:
        cost, grid, resets = self._cost, self._copy.grid, len(self._resets)
        self.when = f"at step {cost.steps + 1:,}"
        self._copy.step(rng)
        cost.steps, cost.episodes = cost.steps + 1, self._copy.episodes
        resetting = sum(self._resets[resets:])
        return _Step(self._steps.pop(), resetting, grid.samples(0), bool(grid.over.any()))

    def first_difference(self, side_by_side: bool) -> str | None:
        """Play twice with the same seed and actions, and say where the two plays first differ.

        Returns a phrase such as "at step 4", or None if the plays agree. With `side_by_side`, two
        copies step alternately as they do in an actor, which exposes any state that they share.
        """
        self.when = "while it was created a second time"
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

    def _play(self, copy: RandomPlay) -> Iterator[bytes]:
        deadline = time.perf_counter() + _SEEDING_SHARE * self._seconds
        self.when = "at a reset with the same seed"
        yield copy.reset(self._seed)
        for step in count():
            if not _should_continue(step, _MOST_TWIN_STEPS, deadline):
                return
            self.when = f"at step {step + 1:,} of a second play"
            seed_globals(seeds := np.random.SeedSequence([self._seed, step]))
            yield copy.step(np.random.default_rng(seeds))

    def _made(self, environment: Environment, index: int) -> RandomPlay:
        copy = RandomPlay(environment, index, self._cost.envs)
        self.closing.callback(copy.close)  # the first look reports errors in close()
        return copy

    def _watch(self, env: Any) -> None:
        self._inspector = inspector = Inspector(env)
        for method, times in (("reset", self._resets), ("step", self._steps)):

            def seen(result: Any, seconds: float, times: list[float] = times) -> None:
                times.append(seconds)
                inspector.inspect(result, self.when)

            watch(env, method, seen)


def _should_continue(steps: int, most: int, deadline: float) -> bool:
    return steps < _LEAST_STEPS or (steps < most and time.perf_counter() < deadline)
