"""Carries the replay's table out of a run with its checkpoints, and into the next."""

from dataclasses import replace

from rollbench.config.job import Job
from rollbench.core.checkpoint import Checkpoint
from rollbench.replay.replay import Replay
from rollbench.runtime.progress import LearnerState


def resumed(job: Job, checkpoint: Checkpoint) -> Job:
    """A table that was saved stands in for the pre-fill."""
    samples, options = checkpoint.counters.samples, job.options
    if checkpoint.table:
        options = options.model_copy(update={"prefill": 0})
    # `repeat` picks the random streams, which must not be those already used.
    return replace(job, options=options, checkpoint=checkpoint, resumed_at=samples, repeat=samples)


def build_replay(job: Job) -> Replay:
    replay = job.build_replay()
    if job.checkpoint and job.checkpoint.table:
        replay.table.restore(job.checkpoint.table)
    return replay


def without_table(job: Job) -> Job:
    """For the roles other than the replay."""
    return replace(job, checkpoint=job.checkpoint and replace(job.checkpoint, table=None))


def with_table(state: LearnerState, replay: Replay) -> LearnerState:
    """Adds the table to a checkpoint that the learner has just taken."""
    if state.checkpoint is None:
        return state
    return replace(state, checkpoint=replace(state.checkpoint, table=replay.table.state()))
