"""Turns the candidates of a search into points, and measures each one before a deadline."""

import logging
import math
import time
from dataclasses import replace

from rollbench.analysis.summary import failed, usage_by_role
from rollbench.analysis.verdict import judge
from rollbench.bench.commands.tune.space import Candidate
from rollbench.bench.harness import short_windows
from rollbench.bench.harness.points import PlannedPoint, PointRunner
from rollbench.bench.harness.setup import Setup, Site
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.metrics.survey import Survey
from rollbench.results.common import Configuration
from rollbench.results.sweep import Point
from rollbench.runtime.interface import Runtime
from rollbench.runtime.progress import Progress
from rollbench.runtime.window import WindowTask

log = logging.getLogger("rollbench")

_ACTOR_START_SECONDS = 0.7
_TORCH_START_SECONDS = 4.0  # for a process that imports torch: the baseline's, or the server
# Above these shares of its time in updates, the learner counts as busy, and as the bottleneck.
_BUSY_LEARNER, _LIMITING_LEARNER = 0.25, 0.5
_MOST_TABLE_SHARE = 1 / 50  # the share of the replay buffer that one rollout per actor may fill


class CandidateRefused(BadInput):
    """The env failed its validation when it was created with this candidate's settings."""


class CandidateRunner:
    """Plans and measures candidates, and learns from each window how long the next will take."""

    def __init__(
        self, site: Site, settings: Settings, defaults: Candidate, runner: PointRunner
    ) -> None:
        self.survey: Survey | None = None
        # The candidates that were last measured with a reduced batch or rollout, and the job used.
        self.shrunk: dict[Candidate, Job] = {}
        self._site, self._settings, self._defaults, self._runner = site, settings, defaults, runner
        # A point names central inference even if that is the default, which depends on a timing.
        is_searched = settings.inference == "auto"
        self._unnamed = defaults._replace(inference="actor") if is_searched else defaults
        self._setups: dict[Candidate, Setup] = {}
        self._actors, self._has_baseline = defaults.actors, settings.backend == "serial"
        self._has_server = False
        self._seconds_per_env: list[float] = []  # each window's overhead, such as creating the envs
        self._update_seconds: list[float] = []  # the learner's time per sample, in each window
        # These candidates keep their full minibatch, because a smaller one slowed them down.
        self._whole_minibatch: set[Candidate] = set()

    def configuration(self, each: Candidate) -> Configuration:
        """Describe a candidate as a point: its actors, its envs and its non-default settings."""
        pairs = list(zip(each._asdict().items(), self._unnamed, strict=True))[2:]
        overrides = {name: value for (name, value), usual in pairs if value != usual}
        return Configuration(
            actors=each.actors, envs_per_actor=each.envs_per_actor, overrides=overrides
        )

    def candidate(self, point: Configuration) -> Candidate:
        return self._unnamed._replace(**point.changes())

    def entry(self, each: Candidate, earlier: Point | None = None) -> PlannedPoint:
        """Plan the job for a candidate. If `earlier` is given, new repeats are added to that point.

        Raises `CandidateRefused` if the env fails its first look with these settings. Raises
        `BadInput` if the candidate cannot be planned, or would change the learning problem.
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
        """Return a failed point that records why a candidate could not be run."""
        return failed(Point(**dict(self.configuration(each)), rollout_length=0), str(error))

    def duration(self, each: Candidate, rate: float, seconds: float) -> float:
        """Estimate the seconds that measuring a candidate takes, including its start-up."""
        starting = _ACTOR_START_SECONDS * max(0, each.actors - self._actors)
        starting += _TORCH_START_SECONDS * (each.backend == "serial" and not self._has_baseline)
        is_served = self._setups[each].jobs[0].sizing.inference == "central"
        starting += _TORCH_START_SECONDS * (is_served and not self._has_server)
        making = each.envs_per_actor * min(self._seconds_per_env, default=0)
        return starting + making + short_windows.duration(*self._fitted(each, rate, seconds), rate)

    def measure(
        self,
        runtime: Runtime,
        name: str,
        entry: PlannedPoint,
        rate: float,
        seconds: float,
        deadline: float,
    ) -> None:
        """Measure one window of a candidate, and add it to the entry's point.

        `rate` is the expected samples per second. The point fails if the window is still running at
        `deadline`, which is a value of `time.monotonic()`.
        """
        began, each = time.monotonic(), self.candidate(entry.point)
        label = f"{name} {entry.name}"

        def watch(progress: Progress) -> None:
            log.debug("%s: %s", label, progress.learner.stage)
            if time.monotonic() > deadline:
                raise RunFailed("this candidate took too long for the --budget, and was stopped")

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
        if limiting and short_windows.has_smaller_minibatch(job, entry.job):
            log.info("%s: the reduced minibatch slowed the learner; retrying at full size", label)
            self._whole_minibatch.add(each)
            entry.point = before
            self.measure(runtime, name, entry, rate, seconds, deadline)
            return
        point.bottleneck, point.verdict = judge(point, entry.setup.settings, survey=self.survey)
        self._actors = max(self._actors, each.actors)
        self._has_baseline |= each.backend == "serial"
        self._has_server |= job.sizing.inference == "central"
        steady = repeat.ledger.collected / repeat.collected_per_second
        self._seconds_per_env.append(
            max(0, time.monotonic() - began - steady) / each.envs_per_actor
        )
        self._update_seconds.append(learner.working("update"))

    def _fitted(self, each: Candidate, rate: float, seconds: float) -> tuple[Job, WindowTask]:
        busy = min(self._update_seconds, default=0) * rate > _BUSY_LEARNER
        busy |= each in self._whole_minibatch
        return short_windows.fitted(
            self._setups[each], self.survey, rate, seconds, keep_minibatch=busy
        )

    def _check_rollouts(self, job: Job, each: Candidate) -> None:
        """Raise `BadInput` if the candidate's rollouts would change what the algorithm learns.

        Shorter rollouts truncate the returns. Longer ones add policy lag, which an off-policy
        algorithm does not bound.
        """
        demand, length = job.demand, job.collector.rollout_length
        usual = max(demand.shortest_rollout, demand.samples_per_update * length / job.round_size)
        chosen = each.rollout_length != self._defaults.rollout_length
        if chosen and not demand.shortest_rollout <= length <= 2 * math.ceil(usual):
            raise BadInput("this candidate's rollout length would change what is learned")
        unbounded = math.isinf(demand.outstanding_limit) and each.envs > self._defaults.envs
        if unbounded and job.round_size > _MOST_TABLE_SHARE * demand.capacity:
            raise BadInput("one rollout from each actor would fill too much of the replay buffer")
