"""Runs and times one version of the user's code, inside that version's own process."""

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
from rollbench.bench.commands.ab.pacing import paces_itself
from rollbench.bench.commands.ab.sampler import Sampler
from rollbench.bench.commands.ab.thread_clock import ClockReading
from rollbench.bench.commands.ab.timed_work import ActingWork, SideWork, TrainingWork
from rollbench.bench.experiment import Experiment
from rollbench.bench.harness.ownership import Ownership
from rollbench.bench.harness.setup import Setup
from rollbench.config.ab_settings import Scope
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.linux.scheduler import allowed_cpus, pin_thread
from rollbench.core.process.watchdog import Watchdog
from rollbench.results.ab import Effort


@dataclass(frozen=True)
class Workload:
    """The work that both versions run: the scope, the number of envs and any reduced settings."""

    scope: Scope
    envs: int
    # Learning settings, such as the batch size, that `ab` has scaled down.
    learning: dict[str, int] = field(default_factory=dict)


class Prepared(NamedTuple):
    """What a version's process reports after its first look at the env."""

    header: dict[str, Any]  # The fields that every result begins with, such as the machine.
    learner_files: tuple[str, ...]  # The files that the user's network and algorithm have imported.
    # The argument for `Side.restore`. It stays pickled, because the driver must not import either
    # version's code.
    setup: bytes


class StepTiming(NamedTuple):
    seconds: float  # The time for one step of every env, without inference.
    paced: bool


class Side:
    """One version of the user's code, which the driver times through calls to its process.

    Call `prepare` or `restore` first, then `open`, and then `take` for each timed slice.
    """

    def __init__(self, folder: Path, moves: dict[str, str], core: int) -> None:
        self._core = core
        self._closing = ExitStack()
        self._sampler: Sampler | None = None
        self._samples = 0.0  # The number of samples since profiling began.
        # The driver logs the warnings, so this process stays silent.
        logging.getLogger("rollbench").addHandler(logging.NullHandler())
        sys.path[:] = [moved(str(Path(each).absolute()), moves) for each in sys.path]
        os.environ["PWD"] = str(folder)
        os.chdir(folder)

    def prepare(self, settings: Settings) -> Prepared:
        """Take the first look at this version's env, and plan the job.

        The first look runs in a child process. So the user's modules that are loaded in this
        process are those of the network and the algorithm.
        """
        experiment = Experiment(settings, None)
        self._setup: Setup = experiment.setup
        files = own_files(list(sys.modules))
        return Prepared(experiment.header(), files, cloudpickle.dumps(self._setup))

    def restore(self, setup: bytes) -> None:
        """Load the setup prepared by this version's earlier process, to skip the first look."""
        self._setup = pickle.loads(setup)

    def rows_per_update(self, workload: Workload) -> int | None:
        """Return the rows that one update trains on with a workload's settings.

        Returns None if those settings conflict with the ones that the user gave.
        """
        try:
            job = self._setup.plan({"envs_per_actor": workload.envs, **workload.learning})
        except BadInput:
            return None
        return job.demand.rows_per_update

    def open(self, workload: Workload, first_index: int) -> None:
        """Create the envs for a workload, and the learner too if its scope needs one.

        The `{index}` placeholder in the env's arguments counts from `first_index`, so that it does
        not collide with the other version's envs, which are open at the same time.
        """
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
        """Measure the env's step time, and detect whether it paces itself by the wall clock.

        The open workload must have the `env` scope. Its envs were created up to `idle` seconds ago.
        """
        in_envs = []

        def step() -> float:
            effort, _ = self._run(1, lambda ended: False)
            in_envs.append(effort.seconds - effort.phases["inference"])
            return effort.seconds

        paced = paces_itself(step, idle)
        return StepTiming(median(in_envs), paced)

    def take(self, steps: int, episodes: int | None = None) -> tuple[Effort, bool]:
        """Run and time up to `steps` steps, stopping early once `episodes` episodes have ended.

        Returns the timing, and whether that number of episodes was reached. If `episodes` is 0, the
        run stops at the first step that produces samples.
        """
        _move_to(self._core)
        return self._run(steps, lambda ended: episodes is not None and ended >= episodes)

    def run_until(self, deadline: float, steps: int = sys.maxsize) -> Effort:
        """Run and time steps until `deadline` on the monotonic clock, or for at most `steps` steps.

        The run ends on a step that produces samples. Its time includes waiting for a core, because
        a real-time env compensates for such delays.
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
        """Run and time up to `steps` steps, and return the timing and whether `is_done` ended it.

        After each step that produces samples, `is_done` is called with the number of ended
        episodes.
        """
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
    """Move this process to the given core, without pinning it there.

    Cores differ in speed from moment to moment, so both versions start each timed slice on the same
    core. Pinning would slow down an env that uses threads or subprocesses.
    """
    allowed = allowed_cpus()
    pin_thread({core})
    pin_thread(allowed)
