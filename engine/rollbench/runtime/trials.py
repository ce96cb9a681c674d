"""Runs a trial: work that an actor does with its envs alone, with no replay or learner."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from rollbench.actors.collector import Collector
from rollbench.config.job import Job
from rollbench.core.data.weights import Weights
from rollbench.core.process.watchdog import Watchdog

TrialResult = TypeVar("TrialResult")
Trial = Callable[[Collector], TrialResult]


def run_trial(
    trial: Trial[TrialResult], collector: Collector, job: Job, watchdog: Watchdog
) -> TrialResult:
    """Run a measurement that needs only one actor's envs and policy, and then close those envs.

    The policy has the weights of the job's checkpoint, or all-zero weights if there is none.
    """
    try:
        untrained = Weights(0, np.zeros(job.collector.policy.size, np.float32))
        collector.policy.load(job.checkpoint.weights if job.checkpoint else untrained)
        with watchdog.stepping(lambda: collector.stepped):
            return trial(collector)
    finally:
        watchdog.close(collector.close, job.collector.envs)
