"""Profiles the env alone and then real training. Each is also timed without the profiler."""

import logging
import pstats
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rollbench.actors.envs.environment import Environment
from rollbench.analysis.summary import usage_by_role
from rollbench.bench.commands.profile import listings
from rollbench.bench.commands.profile.attribution import rank
from rollbench.bench.commands.profile.batches import with_quick_updates
from rollbench.bench.commands.profile.profiler import Profiler
from rollbench.bench.experiment import Experiment
from rollbench.bench.harness.ownership import Ownership
from rollbench.bench.harness.recording import Folder
from rollbench.bench.harness.schedule import Schedule
from rollbench.bench.micro import summary
from rollbench.bench.micro.pipeline import PipelineWork
from rollbench.bench.micro.stepping import Stepping
from rollbench.bench.micro.work import Calls, TimedWork
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.errors import RunFailed, reporting_crashes
from rollbench.core.process.watchdog import Watchdog
from rollbench.results.micro import Case, CaseRepeat
from rollbench.results.profile import PROFILED, TRAINING, UNPROFILED, ProfileResult, RoleProfile
from rollbench.runtime.interface import Runtime
from rollbench.runtime.stalls import undisturbed

log = logging.getLogger("rollbench")

DEFAULTS = {"actors": 1, "repeats": 3}
_KEPT_FUNCTIONS = 30
_ROLES = ("env", "actors", "inference", "learner", "process")
_ENV_ALONE = "env alone"


def profile(env: str, *, out: Folder = None, **settings: Any) -> ProfileResult:
    """Profile the env alone and then training, and rank the functions that take the time.

    `settings` are the same as for `sweep`. If one of the two stages fails, it is marked as failed
    and the other stage still runs.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    parsed = Settings.parse({"env": env, **DEFAULTS, **given, "baseline": False})
    parsed.require_one_point("profile")
    experiment = Experiment(parsed, out)
    with tempfile.TemporaryDirectory(prefix="rollbench-profile-") as folder:
        return _Profile(experiment, Profiler(Path(folder)), set(given)).run()


class _SteppingWithTimeouts(Stepping):
    """Steps envs under random actions, with a timeout on creating and on closing them."""

    def __init__(self, environment: Environment, envs: int, seed: int, watchdog: Watchdog) -> None:
        self._watchdog, self._count = watchdog, envs
        with watchdog.building(envs):
            super().__init__(environment, envs, np.random.SeedSequence(seed))

    def close(self) -> None:
        self._watchdog.close(super().close, self._count)


class _ProfiledCalls(TimedWork):
    """Runs another piece of timed work in this process, under cProfile."""

    def __init__(self, work: Calls, profiler: Profiler) -> None:
        super().__init__()
        self._work, self._profiler = work, profiler

    def watched_window(self, seconds: float, step_timeout: float) -> CaseRepeat:
        def attempt() -> CaseRepeat:
            with self._profiler("env"):  # no profile is saved if the block raises
                return self._work.attempt(seconds, step_timeout)

        unprofiled = len(self._work.durations)
        window = undisturbed(attempt, 0, self.note_retry)
        del self._work.durations[unprofiled:]
        return window


class _ProfiledPipeline(PipelineWork):
    """Runs real training with cProfile in each role. A retried window's profiles are deleted."""

    def __init__(self, runtime: Runtime, job: Job, profiler: Profiler) -> None:
        super().__init__(runtime, replace(job, instrument=profiler))
        self._folder = profiler.folder

    def window(self, seconds: float) -> CaseRepeat:
        self._files_before = set(self._folder.iterdir())
        return super().window(seconds)

    def note_retry(self, error: RunFailed) -> None:
        super().note_retry(error)
        for file in set(self._folder.iterdir()) - self._files_before:
            file.unlink()


class _Profile:
    """One run of the `profile` command, which fills in the result stage by stage."""

    def __init__(self, experiment: Experiment, profiler: Profiler, given: set[str]) -> None:
        self._experiment = experiment
        self._given = given
        self._settings = experiment.settings
        self._job = experiment.jobs[0]
        self._profiler = profiler
        cases = [
            Case(suite=stage, name=name, unit=unit)
            for stage, unit in ((_ENV_ALONE, "steps"), (TRAINING, "samples"))
            for name in (UNPROFILED, PROFILED)
        ]
        self._result = ProfileResult(cases=cases, **experiment.header())
        self._environment = self._job.collector.environment
        self._envs = self._job.collector.envs
        if (how := self._environment.vectorization) in ("async", "threads"):
            self._environment, self._envs = replace(self._environment, vectorization="sync"), 1
            self._result.warnings.append(
                f"Under --vectorization {how} the envs run in other threads or processes, so "
                "the actors' profile leaves them out. See the stage 'env alone', which profiles "
                "one copy of the env."
            )
        if self._environment.library == "jax":
            self._result.warnings.append(
                "JAX compiles the env, so its functions are not in the profile. The shares of "
                "the phases still hold. To look inside the env, use jax.profiler."
            )
        # Built on first use, because the env's module must be imported by then.
        self._ownership = cache(lambda: Ownership(self._environment.module))

    def run(self) -> ProfileResult:
        with self._experiment.running(self._result) as runtime:
            with self._stage(_ENV_ALONE):
                self._env_alone()
            with self._stage(TRAINING):
                self._training(runtime)
        return self._result

    def _env_alone(self) -> None:
        s, envs = self._settings, self._envs
        with Watchdog(s.step_timeout) as watchdog:
            stepping = _SteppingWithTimeouts(self._environment, envs, s.seed, watchdog)
            with closing(stepping), threadpool_limits(1, user_api="blas"):
                for _ in self._alternate(
                    _ENV_ALONE, stepping, _ProfiledCalls(stepping, self._profiler)
                ):
                    self._read_profiles("env")

    def _training(self, runtime: Runtime) -> None:
        job = self._job
        if alone := self._cases(_ENV_ALONE)[0].per_second:
            job = with_quick_updates(self._experiment, self._given, alone.median)
        if (batch := job.options.batch_size) != self._settings.batch_size:
            self._result.config |= job.options.model_dump(mode="json")
            self._result.warnings.append(
                f"The env is slow, so training was profiled with batches of {batch:,} in place of "
                f"{self._settings.batch_size:,}. Give --batch-size to choose your own."
            )
        plain = PipelineWork(runtime, replace(job, trace=self._settings.trace))
        profiled = _ProfiledPipeline(runtime, job, self._profiler)
        for _ in self._alternate(TRAINING, plain, profiled):
            self._result.time = {
                role: {phase: usage.share(phase) for phase in usage.phases}
                for role, usage in usage_by_role(plain.repeats).items()
            }
            self._read_profiles("actors", "inference", "learner", "process")
        if self._settings.trace:
            self._result.timeline = self._experiment.traces.add(UNPROFILED, runtime.laps)

    def _alternate(self, stage: str, plain: TimedWork, profiled: TimedWork) -> Iterator[None]:
        """Time the work with and without the profiler in turn, and yield after each pair.

        The very first window is unprofiled, so that one-off compilation stays out of the profile.
        """
        schedule = Schedule(zip(self._cases(stage), (plain, profiled), strict=True))
        for index in range(self._settings.repeats):
            log.info("%s, repeat %d of %d", stage.capitalize(), index + 1, self._settings.repeats)
            for case, work in schedule.next_pass():
                window = work.watched_window(self._settings.seconds, self._settings.step_timeout)
                summary.add_window(case, window, work)
            warnings = [*self._result.warnings, *plain.warnings, *profiled.warnings]
            self._result.warnings = list(dict.fromkeys(warnings))
            yield
            self._experiment.recording.save(self._result)

    @contextmanager
    def _stage(self, stage: str) -> Iterator[None]:
        """Mark the stage's cases as failed if the block raises, and let the run continue."""
        try:
            with reporting_crashes("the env" if stage == _ENV_ALONE else stage):
                yield
        except RunFailed as error:
            for case in self._cases(stage):
                summary.fail(case, str(error))
            log.info("%s failed: %s", stage.capitalize(), error.reason)

    def _cases(self, stage: str) -> list[Case]:
        return [case for case in self._result.cases if case.suite == stage]

    def _read_profiles(self, *roles: str) -> None:
        """Merge the profile files of these roles, and store their top functions in the result."""
        known = {each.role: each for each in self._result.roles}
        for role in roles:
            if parts := self._profiler.files(role):
                stats: Any = pstats.Stats(*map(str, parts))
                functions = rank(stats.stats, self._ownership())
                yours = [each for each in functions if each.yours]
                kept = functions[:_KEPT_FUNCTIONS]
                kept += [each for each in yours[:_KEPT_FUNCTIONS] if each not in kept]
                files = {each.file for each in yours}
                known[role] = RoleProfile(
                    role=role,
                    seconds=stats.total_tt,
                    your_seconds=sum(each.own_seconds for each in yours),
                    functions=kept,
                    files=self._save_listings(role, parts, files),
                )
        self._result.roles = [known[role] for role in _ROLES if role in known]

    def _save_listings(self, role: str, parts: list[Path], files: set[str]) -> list[str]:
        if self._experiment.recording.folder is None:
            return []
        with self._experiment.recording.writing() as out:
            return listings.save(role, parts, files, out)
