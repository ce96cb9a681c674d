"""Runs a trial: work that an actor does with its envs alone, with no replay or learner."""

from collections.abc import Callable
from typing import TypeVar

from rollbench.actors.collector import Collector
from rollbench.actors.policies.untrained import untrained_weights
from rollbench.config.job import Job
from rollbench.core.process.watchdog import Watchdog

TrialResult = TypeVar("TrialResult")
Trial = Callable[[Collector], TrialResult]


def run_trial(
    trial: Trial[TrialResult], collector: Collector, job: Job, watchdog: Watchdog
) -> TrialResult:
    """Run a measurement that needs only one actor's envs and policy, and then close those envs.

    The policy has the weights of the job's checkpoint, or untrained weights if there is none.
    """
    try:
        start = job.checkpoint
        collector.policy.load(start.weights if start else untrained_weights(job.collector.policy))
        with watchdog.stepping(lambda: collector.stepped):
            return trial(collector)
    finally:
        watchdog.close(collector.close, job.collector.envs)
