"""Starts one Ray instance on which benchmarks can alternate runs with different settings."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

from benchmarks.workloads import Options
from rollbench.analysis import summary
from rollbench.bench.experiment import Experiment
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.metrics.measurements import Repeat
from rollbench.results.sweep import Point
from rollbench.runtime.interface import Runtime
from rollbench.runtime.launch import launch
from rollbench.runtime.resources import usable_cores
from rollbench.runtime.stalls import undisturbed
from rollbench.runtime.window import WindowTask


@contextmanager
def started(actors: int) -> Iterator[Runtime]:
    settings = Settings.parse({"env": "none", "actors": actors, "baseline": False, "device": "cpu"})
    with launch(settings, usable_cores(), gpus=0) as runtime:
        yield runtime


@contextmanager
def shared(actors: int) -> Iterator[Runtime]:
    """Make all sweeps in this process share one Ray instance, instead of starting one each."""
    with started(actors) as runtime, patch("rollbench.bench.experiment.launch") as launched:
        launched.return_value = nullcontext(runtime)
        yield runtime


def job_for(options: Options) -> Job:
    (job,) = Experiment(Settings.parse(options), None).jobs
    return job


def measure(runtime: Runtime, job: Job, seconds: float) -> Repeat:
    return undisturbed(
        lambda: runtime.run(job, WindowTask(seconds), lambda progress: None), 0, print
    )


def cpu_seconds(pid: int) -> float:
    """Read a process's CPU time to the nanosecond, where psutil would round it to 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)  # Linux derives the clock's id from the pid.


def point_of(job: Job, repeats: list[Repeat]) -> Point:
    envs, length = job.collector.envs, job.collector.rollout_length
    point = Point(actors=job.actors, envs_per_actor=envs, rollout_length=length, sizing=job.sizing)
    for repeat in repeats:
        summary.add_repeat(point, repeat)
    return point
