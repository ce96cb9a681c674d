"""The job that goes on from a checkpoint."""

from dataclasses import replace

from rollbench.config.job import Job
from rollbench.core.checkpoint import Checkpoint


def resumed(job: Job, checkpoint: Checkpoint) -> Job:
    """A table that was saved stands in for the pre-fill."""
    samples, options = checkpoint.counters.samples, job.options
    if checkpoint.table:
        options = options.model_copy(update={"prefill": 0})
    # `repeat` picks the random streams, which must not be those already used.
    return replace(job, options=options, checkpoint=checkpoint, resumed_at=samples, repeat=samples)


def without_table(job: Job) -> Job:
    """For the roles other than the replay."""
    return replace(job, checkpoint=job.checkpoint and replace(job.checkpoint, table=None))
