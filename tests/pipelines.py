"""Builds sweep points of an ideal pipeline with known costs, for testing the analysis."""

from functools import cache
from types import SimpleNamespace

from benchmarks.rig import point_of
from rollbench.core.metrics.device import DeviceReport
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import HostLoad, Repeat
from rollbench.core.metrics.timers import Usage
from tests import fakes
from tests.jobs import job


def plan(point, **options):
    envs = point.get("envs_per_actor", 1)
    return job("Synthetic-v0", point["actors"], envs, **{"batch_size": 4096, **options})


@cache
def _job(actors):
    return plan({"actors": actors})


def point(
    actors, learner, replay=None, count=1, rate=100, cores_used=0.5, drift=(1, 1, 1), hosts=None
):
    """Build a point from each role's `Usage` over one second, in which `rate` samples pass."""

    def repeat(scale):
        def scaled(usage):
            return Usage(usage.phases, usage.cpu, usage.starved, rate * scale)

        return Repeat(
            seconds=1,
            updates=3,
            trained=rate * scale,
            gradient_rows=round(rate),
            samples_per_second=rate * scale,
            collected_per_second=rate * scale,
            policy_lag=1,
            max_policy_lag=1,
            samples_per_insert=1,
            episode_return=None,
            actors=scaled(actors),
            replay=scaled(replay or Usage({"replay": 1e-4, "blocked": 1 - 1e-4})),
            learner=scaled(learner),
            hosts=hosts or [HostLoad("here", 4, cores_used, count, True)],
            memory_bytes={},
            device=DeviceReport("cpu", 1),
            ledger=Ledger(),
        )

    return point_of(_job(count), [repeat(scale) for scale in drift])


def usage(cpu=0.0, starved=0.0, **phases):
    return Usage(phases, cpu, starved)


def measured(learner=1e5, actor_cpu=1e-5, replay=1e7, **more):
    """Build points at 1 and 2 actors, given the highest rates of the learner and the replay."""

    def at(n):
        def stage(phase, ceiling):
            busy = 100 * n / ceiling
            return usage(cpu=busy, **{phase: busy}, blocked=1 - busy)

        actors = usage(cpu=100 * n * actor_cpu, env_step=n)
        roles = actors, stage("update", learner), stage("replay", replay)
        return point(*roles, n, 100 * n, **{"cores_used": sum(each.cpu for each in roles)} | more)

    return [at(1), at(2)]


def swept(points, sizing=None, **findings):
    for each in points:
        each.sizing = sizing or each.sizing
    return fakes.sweep(*points).model_copy(update=findings)


def survey(sample_seconds):
    """Return the survey of an env whose every step takes this long."""
    return SimpleNamespace(sample_seconds=sample_seconds)
