"""Fits a measurement window into the time that a budget leaves for it."""

from dataclasses import replace
from typing import Any

from rollbench.bench.harness import env_trials
from rollbench.bench.harness.setup import Setup
from rollbench.config.job import Job
from rollbench.core.errors import BadInput
from rollbench.core.metrics.survey import Survey
from rollbench.core.options.learning import OnPolicyOptions
from rollbench.runtime.window import LEAST_UPDATES, WARM_UP_UPDATES, WindowTask

_CYCLES = WARM_UP_UPDATES + LEAST_UPDATES + 1  # the updates in the shortest possible run
LONGEST = 3  # a window may be extended by this factor for an env whose step time varies
SLOW_NETWORK_RATE = 300.0  # the samples per second first assumed for a CNN or a user's network
_LEAST_BATCH, _LEAST_ROLLOUT = 16, 2


def fitted(
    setup: Setup, survey: Survey | None, rate: float, seconds: float, keep_minibatch: bool
) -> tuple[Job, WindowTask]:
    """Return a job and a window that take about `seconds` at `rate` samples per second.

    If too few updates would fit into that time, the batch and the rollouts are halved until enough
    do. At such a low rate the extra messages cost little, so the time per sample stays the same. A
    smaller minibatch does cost more per sample, which matters only if the learner is busy.
    `keep_minibatch` forbids that reduction.
    """
    job = setup.jobs[0]
    while _CYCLES * _samples_per_cycle(job) / rate > seconds and (
        half := halved(job, keep_minibatch)
    ):
        try:
            job = setup.plan(half)
        except BadInput:
            break
    length = min(seconds / 2, setup.settings.seconds)
    window = env_trials.window_for(job, survey, setup.settings)
    return job, replace(window, seconds=length, quick_seconds=length, longest=LONGEST)


def duration(job: Job, window: WindowTask, rate: float) -> float:
    """Estimate the seconds that a window and its warm-up take at `rate` samples per second."""
    cycle = _samples_per_cycle(job) / rate
    warm_up = job.demand.prefill / rate + (WARM_UP_UPDATES + 1) * cycle
    return warm_up + max(window.seconds, LEAST_UPDATES * cycle)


def has_smaller_minibatch(shrunk: Job, whole: Job) -> bool:
    reduced, full = shrunk.options, whole.options
    if not (isinstance(reduced, OnPolicyOptions) and isinstance(full, OnPolicyOptions)):
        return False
    return reduced.batch_multiple < full.batch_multiple


def _samples_per_cycle(job: Job) -> float:
    """Return the samples in one update or in one rollout from every actor, whichever is more."""
    return max(job.round_size, job.demand.samples_per_update)


def halved(job: Job, keep_minibatch: bool) -> dict[str, Any] | None:
    """Return the settings that halve the job's rollouts and batch, or None if they are minimal."""
    options, length = job.options, job.collector.rollout_length // 2
    if length < _LEAST_ROLLOUT:
        return None
    if not isinstance(options, OnPolicyOptions):
        prefill = min(job.demand.prefill, max(options.batch_size, job.demand.prefill // 2))
        shorter = job.round_size > job.demand.samples_per_update
        return {"rollout_length": length, "prefill": prefill} if shorter else None
    batch = half_batch(job, keep_minibatch)
    return batch and {"rollout_length": length} | batch


def half_batch(job: Job, keep_minibatch: bool) -> dict[str, Any] | None:
    """Return the settings that halve an on-policy job's batch, or None if it cannot be halved."""
    if not isinstance(options := job.options, OnPolicyOptions):
        return None
    batch, minibatch = options.batch_size // 2, options.batch_multiple
    if batch < (minibatch if keep_minibatch else 0) or batch < _LEAST_BATCH:
        return None
    return {"batch_size": batch, "minibatch_size": batch if batch % minibatch else minibatch}
