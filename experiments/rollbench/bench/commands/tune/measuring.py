"""Turns candidates into points, and measures them within a deadline."""

import logging
import math
import time
from dataclasses import replace

from rollbench.analysis.summary import failed, usage_by_role
from rollbench.analysis.verdict import judge
from rollbench.bench.commands.tune import windows
from rollbench.bench.commands.tune.space import Candidate
from rollbench.bench.harness.points import PlannedPoint, Runner
from rollbench.bench.harness.setup import Setup, Site
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.metrics.survey import Survey
from rollbench.results.common import Configuration
from rollbench.results.sweep import Point
from rollbench.runtime.interface import Runtime
from rollbench.runtime.progress import Progress
from rollbench.runtime.window import Measure

log = logging.getLogger("rollbench")

_ACTOR_START, _BASELINE_START = 0.7, 4.0  # seconds
_BUSY_LEARNER, _LIMITING_LEARNER = 0.25, 0.5  # of the time, in updates
_SHARE_OF_TABLE = 1 / 50


class CandidateRefused(BadInput):
    """The first look refused the env as this candidate would run it."""


class Trials:
    def __init__(self, site: Site, settings: Settings, defaults: Candidate, runner: Runner) -> None:
        self.survey: Survey | None = None
        self.shrunk: dict[Candidate, Job] = {}  # those whose latest window was not of their own job
        self._site, self._settings, self._defaults, self._runner = site, settings, defaults, runner
        self._setups: dict[Candidate, Setup] = {}
        self._actors, self._has_baseline = defaults.actors, settings.backend == "serial"
        self._seconds_per_env: list[float] = []  # outside the steady state, as in making it
        self._update_seconds: list[float] = []  # for each sample
        self._whole_minibatch: set[Candidate] = set()  # those that a smaller one slowed down

    def configuration(self, each: Candidate) -> Configuration:
        pairs = list(zip(each._asdict().items(), self._defaults, strict=True))[2:]
        overrides = {name: value for (name, value), usual in pairs if value != usual}
        return Configuration(
            actors=each.actors, envs_per_actor=each.envs_per_actor, overrides=overrides
        )

    def candidate(self, point: Configuration) -> Candidate:
        return self._defaults._replace(**point.changes())

    def entry(self, each: Candidate, earlier: Point | None = None) -> PlannedPoint:
        """Raises `CandidateRefused` if the env fails its first look with these settings.

        Raises `BadInput` if the candidate cannot be planned, or would change the learning problem.
        """
        if each not in self._setups:
            settings = self._settings.overridden(each._asdict())
            try:
                self._site.look(settings)
            except BadInput as error:
                raise CandidateRefused(str(error)) from None
            self._setups[each] = Setup(self._site, settings, self.configuration(each).overrides)
        setup = self._setups[each]
        if each != self._defaults:
            self._check_rollouts(setup.jobs[0], each)
        entry = PlannedPoint.of(setup, setup.jobs[0])
        return replace(entry, point=earlier) if earlier else entry

    def refused(self, each: Candidate, error: BadInput) -> Point:
        return failed(Point(**dict(self.configuration(each)), rollout_length=0), str(error))

    def duration(self, each: Candidate, rate: float, seconds: float) -> float:
        starting = _ACTOR_START * max(0, each.actors - self._actors)
        starting += _BASELINE_START * (each.backend == "serial" and not self._has_baseline)
        making = each.envs_per_actor * min(self._seconds_per_env, default=0)
        return starting + making + windows.duration(*self._fitted(each, rate, seconds), rate)

    def measure(
        self,
        runtime: Runtime,
        name: str,
        entry: PlannedPoint,
        rate: float,
        seconds: float,
        deadline: float,
    ) -> None:
        """`rate` is the one to expect. At the `deadline`, by the monotonic clock, it fails."""
        began, each = time.monotonic(), self.candidate(entry.point)
        label = f"{name} {entry.name}"

        def watch(progress: Progress) -> None:
            log.debug("%s: %s", label, progress.learner.stage)
            if time.monotonic() > deadline:
                raise RunFailed("it took too long for the budget, and was stopped")

        job, window = self._fitted(each, rate, seconds)
        self.shrunk.pop(each, None)
        if job is not entry.job:
            self.shrunk[each] = job
        before = entry.point.model_copy(deep=True)
        self._runner.measure(runtime, label, entry, replace(job, max_restarts=0), window, watch)
        if entry.given_up:
            return
        point, repeat = entry.point, entry.point.repeats[-1]
        learner = usage_by_role([repeat])["learner"]
        limiting = learner.share("update") > _LIMITING_LEARNER
        if limiting and windows.has_smaller_minibatch(job, entry.job):
            log.info("%s: that window's small minibatch held it back, so it is redone", label)
            self._whole_minibatch.add(each)
            entry.point = before
            self.measure(runtime, name, entry, rate, seconds, deadline)
            return
        point.bottleneck, point.verdict = judge(point, entry.setup.settings)
        self._actors = max(self._actors, each.actors)
        self._has_baseline |= each.backend == "serial"
        steady = repeat.ledger.collected / repeat.collected_per_second
        self._seconds_per_env.append(
            max(0, time.monotonic() - began - steady) / each.envs_per_actor
        )
        self._update_seconds.append(learner.working("update"))

    def _fitted(self, each: Candidate, rate: float, seconds: float) -> tuple[Job, Measure]:
        busy = min(self._update_seconds, default=0) * rate > _BUSY_LEARNER
        busy |= each in self._whole_minibatch
        return windows.fitted(self._setups[each], self.survey, rate, seconds, keep_minibatch=busy)

    def _check_rollouts(self, job: Job, each: Candidate) -> None:
        """Shorter ones cut returns short. Longer ones add lag, which off-policy has no bound."""
        demand, length = job.demand, job.collector.rollout_length
        usual = max(demand.shortest_rollout, demand.samples_per_update * length / job.round_size)
        chosen = each.rollout_length != self._defaults.rollout_length
        if chosen and not demand.shortest_rollout <= length <= 2 * math.ceil(usual):
            raise BadInput("its rollouts would change what is learned")
        unbounded = math.isinf(demand.outstanding_limit) and each.envs > self._defaults.envs
        if unbounded and job.round_size > _SHARE_OF_TABLE * demand.capacity:
            raise BadInput("a round of its rollouts would be too much of the table")
