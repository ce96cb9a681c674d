"""Fits a candidate's window into the time that a search can give it."""

from dataclasses import replace
from typing import Any

from rollbench.bench.harness import env_trials
from rollbench.bench.harness.setup import Setup
from rollbench.config.job import Job
from rollbench.core.errors import BadInput
from rollbench.core.metrics.survey import Survey
from rollbench.core.options.learning import OnPolicyOptions
from rollbench.runtime.window import LEAST_UPDATES, WARM_UP_UPDATES, Measure

_CYCLES = WARM_UP_UPDATES + LEAST_UPDATES + 1  # in the shortest run
_LONGEST = 3  # times its length, that a window may go on for the sake of an uneven env
_LEAST_BATCH, _LEAST_ROLLOUT = 16, 2


def fitted(
    setup: Setup, survey: Survey | None, rate: float, seconds: float, keep_minibatch: bool
) -> tuple[Job, Measure]:
    """For a run of about `seconds`, at this rate.

    Where updates or rollouts are too far apart for that, both are halved. Each sample then costs
    what it did, since a message's own cost is slight at such a pace. A smaller minibatch costs
    more for each sample, which matters only where the learner is busy.
    """
    job = setup.jobs[0]
    while _CYCLES * _cycle(job) / rate > seconds and (half := _halved(job, keep_minibatch)):
        try:
            job = setup.plan(half)
        except BadInput:
            break
    length = min(seconds / 2, setup.settings.seconds)
    window = env_trials.window_for(job, survey, setup.settings)
    return job, replace(window, seconds=length, quick_seconds=length, longest=_LONGEST)


def duration(job: Job, window: Measure, rate: float) -> float:
    cycle = _cycle(job) / rate
    warm_up = job.demand.prefill / rate + (WARM_UP_UPDATES + 1) * cycle
    return warm_up + max(window.seconds, LEAST_UPDATES * cycle)


def has_smaller_minibatch(shrunk: Job, whole: Job) -> bool:
    ours, theirs = shrunk.options, whole.options
    if not (isinstance(ours, OnPolicyOptions) and isinstance(theirs, OnPolicyOptions)):
        return False
    return ours.batch_multiple < theirs.batch_multiple


def _cycle(job: Job) -> float:
    """In samples."""
    return max(job.round_size, job.demand.samples_per_update)


def _halved(job: Job, keep_minibatch: bool) -> dict[str, Any] | None:
    options, length = job.options, job.collector.rollout_length // 2
    if length < _LEAST_ROLLOUT:
        return None
    if not isinstance(options, OnPolicyOptions):
        prefill = min(job.demand.prefill, max(options.batch_size, job.demand.prefill // 2))
        shorter = job.round_size > job.demand.samples_per_update
        return {"rollout_length": length, "prefill": prefill} if shorter else None
    batch, minibatch = options.batch_size // 2, options.batch_multiple
    if batch < (minibatch if keep_minibatch else 0) or batch < _LEAST_BATCH:
        return None
    half = {"rollout_length": length, "batch_size": batch}
    return half | {"minibatch_size": batch if batch % minibatch else minibatch}
