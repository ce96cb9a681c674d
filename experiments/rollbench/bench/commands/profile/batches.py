"""Shrinks the batch for profiling a slow env, which would take minutes to fill a default batch."""

from rollbench.bench.experiment import Experiment
from rollbench.config.job import Job
from rollbench.core.errors import BadInput
from rollbench.core.options.learning import OnPolicyOptions
from rollbench.runtime.window import LEAST_UPDATES


def with_quick_updates(experiment: Experiment, given: set[str], steps_per_second: float) -> Job:
    """Return the job with a batch small enough that several updates fit into --seconds.

    Each sample is still trained on as often as before. `given` names the settings that the user
    chose, and those are never changed.
    """
    settings, job = experiment.settings, experiment.jobs[0]
    if "batch_size" in given or not isinstance(job.options, OnPolicyOptions):
        return job
    derived = {name for name, each in settings.declarations().items() if each.derive} - given
    least = job.actors * steps_per_second * settings.seconds / LEAST_UPDATES
    while (half := job.options.batch_size // 2) >= least:
        try:
            smaller = experiment.setup.plan({**dict.fromkeys(derived), "batch_size": half})
        except BadInput:
            break
        # Stop if one rollout per actor would fill two batches, since that adds policy lag.
        if smaller.round_size >= 2 * smaller.demand.samples_per_update:
            break
        job = smaller
    return job
