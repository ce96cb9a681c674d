"""Estimates how long a repeat will take, from the pace of the actors and of the learner."""

import math
from dataclasses import dataclass

from rollbench.config.job import Job
from rollbench.core.metrics.measurements import Repeat
from rollbench.runtime.progress import Progress
from rollbench.runtime.window import LEAST_UPDATES, MANY_UPDATES, WARM_UP_UPDATES, WindowTask

_SET_UP_SECONDS = 0.7  # for making a repeat's envs, table and networks, and for ending it
_SLOW_START_SECONDS = 0.25
_TRAINING_PASSES = 2  # Before the first update, training on a row is taken to cost this many calls.
_USUAL_LAG = 4  # A learner that is the limit warms up until the lag has grown to about this.


@dataclass(frozen=True)
class Pace:
    """The seconds that a sample takes in one actor, and in the learner, when each has a core."""

    acting: float
    acting_cpu: float = 0.0  # the part of `acting` that needs a core
    learning: float = 0.0
    cores: float = math.inf

    @classmethod
    def of_repeat(cls, repeat: Repeat) -> "Pace":
        actors, cores = repeat.actors, sum(host.usable_cores for host in repeat.hosts)
        acting = actors.working("env_step", "reset", "inference", "transport")
        learning = repeat.learner.working("update", "transport")
        return cls(acting, min(acting, actors.cpu / actors.samples), learning, cores)

    @classmethod
    def of_progress(
        cls, progress: Progress, job: Job, task: WindowTask, cores: float
    ) -> "Pace | None":
        """Return the pace of a run under way, or None before its actors have stepped."""
        if not progress.actor_pace:
            return None
        acting, acting_cpu, actors = 1 / progress.actor_pace, 0.0, progress.roles["actors"]
        if actors.samples:
            acting = actors.working("env_step", "reset", "inference", "transport")
            acting_cpu = min(acting, actors.cpu / actors.samples)
        # If the env starts slowly, its first steps say less about the rest than the survey does.
        if (coverage := task.coverage) and coverage.surplus[coverage.settled] > _SLOW_START_SECONDS:
            acting = min(acting, coverage.sample_seconds)
        learning = 0.0
        if trained := progress.learner.totals.trained:
            learning = progress.learner.phases.get("update", 0.0) / trained
        elif actors.samples and job.collector.policy.encoder:
            learning = _TRAINING_PASSES * job.demand.passes * actors.working("inference")
        return cls(acting, min(acting, acting_cpu), learning, cores)

    def rate(self, job: Job) -> float:
        """Return a job's samples per second: the least that its stages and the cores allow."""
        if job.sizing.backend == "serial":
            return 1 / (self.acting + self.learning)
        on_cores = (self.acting_cpu + self.learning) / self.cores
        return 1 / max(self.acting / job.actors, self.learning, on_cores)

    def repeat_seconds(self, job: Job, task: WindowTask) -> float:
        rate, per_update = self.rate(job), job.demand.samples_per_update
        is_backlogged = job.sizing.backend == "ray" and self.learning * rate > 0.8
        updates = _USUAL_LAG + 2 if is_backlogged else WARM_UP_UPDATES + 0.5
        collecting = (job.demand.prefill + job.round_size / 2) * self.acting / job.actors
        warm_up = collecting + max(updates * per_update, job.round_size) / rate
        least = min(task.seconds, max(task.quick_seconds, MANY_UPDATES * per_update / rate))
        window = max(least, max(LEAST_UPDATES * per_update, job.round_size) / rate)
        if (coverage := task.coverage) and coverage.cycle:
            samples = max(coverage.cycle * job.collector.envs * job.actors, coverage.least_samples)
            window = max(window, min(samples / rate, task.longest * task.seconds))
        return _SET_UP_SECONDS + warm_up + window


def rounded(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
