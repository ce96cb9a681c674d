"""Profiles the env alone and then real training, each beside an unprofiled run of the same."""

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
_ROLES = ("env", "actors", "learner", "process")
_ALONE = "env alone"


def profile(env: str, *, out: Folder = None, **settings: Any) -> ProfileResult:
    """`settings` are a sweep's. A stage that breaks is marked failed, and the other still runs."""
    given = {name: value for name, value in settings.items() if value is not None}
    parsed = Settings.parse({"env": env, **DEFAULTS, **given, "baseline": False})
    parsed.require_one_point("profile")
    experiment = Experiment(parsed, out)
    with tempfile.TemporaryDirectory(prefix="rollbench-profile-") as folder:
        return _Profile(experiment, Profiler(Path(folder)), set(given)).run()


class _Watched(Stepping):
    def __init__(self, environment: Environment, envs: int, seed: int, watchdog: Watchdog) -> None:
        self._watchdog, self._count = watchdog, envs
        with watchdog.building(envs):
            super().__init__(environment, envs, np.random.SeedSequence(seed))

    def close(self) -> None:
        self._watchdog.close(super().close, self._count)


class _Profiled(TimedWork):
    """The same work, in this process, under the profiler."""

    def __init__(self, work: Calls, profiler: Profiler) -> None:
        super().__init__()
        self._work, self._profiler = work, profiler

    def watched_window(self, seconds: float, step_timeout: float) -> CaseRepeat:
        def attempt() -> CaseRepeat:
            with self._profiler("env"):  # which keeps nothing of a block that raises
                return self._work.attempt(seconds, step_timeout)

        unprofiled = len(self._work.durations)
        window = undisturbed(attempt, 0, self.redoing)
        del self._work.durations[unprofiled:]
        return window


class _ProfiledPipeline(PipelineWork):
    """The profiles of a window that is redone are thrown away."""

    def __init__(self, runtime: Runtime, job: Job, profiler: Profiler) -> None:
        super().__init__(runtime, replace(job, instrument=profiler))
        self._folder = profiler.folder

    def window(self, seconds: float) -> CaseRepeat:
        self._kept = set(self._folder.iterdir())
        return super().window(seconds)

    def redoing(self, error: RunFailed) -> None:
        super().redoing(error)
        for file in set(self._folder.iterdir()) - self._kept:
            file.unlink()


class _Profile:
    def __init__(self, experiment: Experiment, profiler: Profiler, given: set[str]) -> None:
        self._experiment = experiment
        self._given = given
        self._settings = experiment.settings
        self._job = experiment.jobs[0]
        self._profiler = profiler
        cases = [
            Case(suite=stage, name=name, unit=unit)
            for stage, unit in ((_ALONE, "steps"), (TRAINING, "samples"))
            for name in (UNPROFILED, PROFILED)
        ]
        self._result = ProfileResult(cases=cases, **experiment.header())
        self._environment = self._job.collector.environment
        self._envs = self._job.collector.envs
        if (how := self._environment.vectorization) in ("async", "threads"):
            self._environment, self._envs = replace(self._environment, vectorization="sync"), 1
            self._result.warnings.append(
                f"Under --vectorization {how} the envs run where the actors' profile does not see "
                "them. The env alone is one copy, profiled in this process."
            )
        self._ownership = cache(lambda: Ownership(self._environment.module))  # once it is loaded

    def run(self) -> ProfileResult:
        with self._experiment.running(self._result) as runtime:
            with self._stage(_ALONE):
                self._env_alone()
            with self._stage(TRAINING):
                self._training(runtime)
        return self._result

    def _env_alone(self) -> None:
        s, envs = self._settings, self._envs
        with Watchdog(s.step_timeout) as watchdog:
            stepping = _Watched(self._environment, envs, s.seed, watchdog)
            with closing(stepping), threadpool_limits(1, user_api="blas"):
                for _ in self._alternate(_ALONE, stepping, _Profiled(stepping, self._profiler)):
                    self._read_profiles("env")

    def _training(self, runtime: Runtime) -> None:
        job = self._job
        if alone := self._cases(_ALONE)[0].per_second:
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
            self._read_profiles("actors", "learner", "process")
        if self._settings.trace:
            self._result.timeline = self._experiment.traces.add(UNPROFILED, runtime.laps)

    def _alternate(self, stage: str, plain: TimedWork, profiled: TimedWork) -> Iterator[None]:
        """Yields after each pair of windows. The first is unprofiled, and takes any compilation."""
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
        try:
            with reporting_crashes("the env" if stage == _ALONE else stage):
                yield
        except RunFailed as error:
            for case in self._cases(stage):
                summary.fail(case, str(error))
            log.info("%s failed: %s", stage.capitalize(), error.reason)

    def _cases(self, stage: str) -> list[Case]:
        return [case for case in self._result.cases if case.suite == stage]

    def _read_profiles(self, *roles: str) -> None:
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
