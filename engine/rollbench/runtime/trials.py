"""Work that actors do with their envs alone, outside any run."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from rollbench.actors.collector import Collector
from rollbench.config.job import Job
from rollbench.core.data.weights import Weights
from rollbench.core.process.watchdog import Watchdog

Finding = TypeVar("Finding")
Trial = Callable[[Collector], Finding]


def run_trial(trial: Trial[Finding], collector: Collector, job: Job, watchdog: Watchdog) -> Finding:
    """Acts as the job's checkpoint does, or else at random. Closes the collector."""
    try:
        untrained = Weights(0, np.zeros(job.collector.policy.size, np.float32))
        collector.policy.load(job.checkpoint.weights if job.checkpoint else untrained)
        with watchdog.stepping(lambda: collector.stepped):
            return trial(collector)
    finally:
        watchdog.close(collector.close, job.collector.envs)
