"""One version of the user's code, in a process of its own."""

import logging
import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import cloudpickle
from threadpoolctl import threadpool_limits

from rollbench.actors.inspection.describing import own_files
from rollbench.bench.commands.ab.injected.imports import moved
from rollbench.bench.commands.ab.own_time import ClockReading
from rollbench.bench.commands.ab.pacing import paces_itself
from rollbench.bench.commands.ab.sampler import Sampler
from rollbench.bench.commands.ab.work import ActingWork, SideWork, TrainingWork
from rollbench.bench.experiment import Experiment
from rollbench.bench.harness.ownership import Ownership
from rollbench.bench.harness.setup import Setup
from rollbench.config.ab_settings import Scope
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.process.watchdog import Watchdog
from rollbench.results.ab import Effort


@dataclass(frozen=True)
class Workload:
    """What both sides run."""

    scope: Scope
    envs: int
    learning: dict[str, int] = field(default_factory=dict)  # Settings that `ab` has scaled down.


class Prepared(NamedTuple):
    header: dict[str, Any]  # The first fields of a result.
    learner_files: tuple[str, ...]  # What the user's network and algorithm have imported.
    setup: bytes  # For `restore`. It stays pickled, since the driver loads neither side's code.


class StepTiming(NamedTuple):
    seconds: float  # For one step of every env, without inference.
    paced: bool


class Side:
    """Call `prepare` or `restore`, then `open`, and then `take` for each slice."""

    def __init__(self, folder: Path, moves: dict[str, str], core: int) -> None:
        self._core = core
        self._closing = ExitStack()
        self._sampler: Sampler | None = None
        self._samples = 0.0  # Since the profile began.
        logging.getLogger("rollbench").addHandler(logging.NullHandler())  # the driver warns
        sys.path[:] = [moved(str(Path(each).absolute()), moves) for each in sys.path]
        os.environ["PWD"] = str(folder)
        os.chdir(folder)

    def prepare(self, settings: Settings) -> Prepared:
        """Take the first look at the env. That has a process of its own, unlike the learner."""
        experiment = Experiment(settings, None)
        self._setup: Setup = experiment.setup
        files = own_files(list(sys.modules))
        return Prepared(experiment.header(), files, cloudpickle.dumps(self._setup))

    def restore(self, setup: bytes) -> None:
        """Take over from an earlier process of this side, which saves another first look."""
        self._setup = pickle.loads(setup)

    def rows_per_update(self, workload: Workload) -> int | None:
        """Return None if the workload's settings do not fit the ones that the user gave."""
        try:
            job = self._setup.plan({"envs_per_actor": workload.envs, **workload.learning})
        except BadInput:
            return None
        return job.demand.rows_per_update

    def open(self, workload: Workload, first_index: int) -> None:
        """The copies' {index} counts from `first_index`, since the other side's are live too."""
        self.close()
        job = self._setup.plan({"envs_per_actor": workload.envs, **workload.learning})
        collector = replace(job.collector, first_index=first_index)
        job = replace(job, collector=collector, checkpoint=self._setup.checkpoint)
        watchdog = self._closing.enter_context(Watchdog(job.step_timeout))
        work = ActingWork if workload.scope == "env" else TrainingWork
        self._work: SideWork = work(job, watchdog, self._closing)
        self._envs = workload.envs
        self._closing.enter_context(threadpool_limits(1, user_api="blas"))

    def time_steps(self, idle: float) -> StepTiming:
        """The scope must be `env`, and the envs were made up to `idle` seconds ago."""
        in_envs = []

        def step() -> float:
            effort, _ = self._run(1, lambda ended: False)
            in_envs.append(effort.seconds - effort.phases["inference"])
            return effort.seconds

        paced = paces_itself(step, idle)
        return StepTiming(median(in_envs), paced)

    def take(self, steps: int, episodes: int | None = None) -> tuple[Effort, bool]:
        """Take up to `steps` steps, and say whether `episodes` episodes ended before that.

        With 0 for those, it stops at the first step that gives samples.
        """
        _move_to(self._core)
        return self._run(steps, lambda ended: episodes is not None and ended >= episodes)

    def run_until(self, deadline: float, steps: int = sys.maxsize) -> Effort:
        """Stop at the first samples after a time on the monotonic clock, or after `steps` steps.

        Time spent waiting for a core counts here, since a paced env makes up for it.
        """
        last = self._steps() + steps
        effort, _ = self._run(
            sys.maxsize, lambda ended: time.monotonic() >= deadline or self._steps() >= last
        )
        return effort.model_copy(update={"seconds": effort.seconds + effort.queued, "queued": 0.0})

    def start_profile(self) -> None:
        self._sampler = Sampler(Ownership(""))
        self._samples = 0.0

    def functions(self) -> dict[str, float]:
        """Return the seconds per sample in each of the user's functions, since `start_profile`."""
        assert self._sampler is not None
        return {name: seconds / self._samples for name, seconds in self._sampler.seconds.items()}

    def close(self) -> None:
        self._closing.close()

    def _steps(self) -> int:
        return self._work.collector.stepped // self._envs

    def _run(self, steps: int, is_done: Callable[[int], bool]) -> tuple[Effort, bool]:
        """After each step that gives samples, `is_done` is told how many episodes have ended."""
        step, before, first = self._work.step, self._work.phases(), self._steps()
        samples, ended, done = 0.0, 0, False
        with self._sampler.running() if self._sampler else nullcontext():
            began = ClockReading.now()
            for _ in range(steps):
                more, ending = step()
                samples, ended = samples + more, ended + ending
                if done := more > 0 and is_done(ended):
                    break
            now = ClockReading.now()
        self._samples += samples
        elapsed, seconds = now.clock - began.clock, now.own_seconds_since(began)
        phases = {
            phase: (total - before.get(phase, 0.0)) * seconds / elapsed
            for phase, total in self._work.phases().items()
        }
        effort = Effort(
            seconds=seconds,
            queued=max(0.0, elapsed - seconds),
            samples=samples,
            episodes=ended,
            steps=self._steps() - first,
            phases=phases,
        )
        return effort, done


def _move_to(core: int) -> None:
    """Cores differ in speed from moment to moment, so both sides start their slices on one.

    They are not pinned to it, which would hold back an env with threads or subprocesses.
    """
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    os.sched_setaffinity(0, allowed)
