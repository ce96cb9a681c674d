"""One configuration, trained to a step budget or a target return."""

import logging
from dataclasses import replace
from typing import Any

from rollbench.bench.experiment import Experiment
from rollbench.bench.narration import FaultNarrator, TrainingNarrator
from rollbench.bench.recording import Folder
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.checkpoint import Checkpoint
from rollbench.core.errors import BadInput
from rollbench.results import checkpoints
from rollbench.results.training import TrainResult
from rollbench.runtime.launch import surrounding_cluster
from rollbench.runtime.progress import Progress

log = logging.getLogger("rollbench")

DEFAULT_ACTORS = 2


def train(
    env: str,
    *,
    out: Folder = None,
    resume: bool = False,
    address: str | None = None,
    **settings: Any,
) -> TrainResult:
    """Train until `max_steps` samples are used, or an evaluation confirms `target_return`.

    `settings` are the command line's options, with underscores. With `out`, that folder gets
    result.json, report.html, checkpoint.npz and policy.npz. Raises `BadInput` or `RunFailed`.
    """
    if settings.get("actors") is None:
        settings["actors"] = DEFAULT_ACTORS
    parsed = Settings.parse({"env": env, **settings, "baseline": False})
    if parsed.checkpoint is not None:
        raise BadInput("checkpoint is a sweep's setting; train goes on from its own by --resume")
    parsed.require_one_point("train")
    address = surrounding_cluster(parsed) if address is None else address
    experiment = Experiment(parsed, out, address=address, resume=resume)
    folder = experiment.folder
    (job,), task = experiment.jobs, experiment.training_task()

    earlier = experiment.earlier(TrainResult)
    final = earlier.evaluation if earlier and earlier.status == "complete" else None
    if earlier and final and task.is_met_by(final):
        log.info("This run is complete; raise --max-steps or --target-return to go on")
        return earlier
    result = TrainResult(**experiment.header())
    if folder:
        task = replace(task, checkpoint_seconds=parsed.checkpoint_seconds)
        checkpoint = checkpoints.load(folder) if earlier else None
        if earlier and earlier.samples and not checkpoint:
            raise BadInput(f"cannot resume: {folder / checkpoints.CHECKPOINT} is missing")
        if earlier and checkpoint:
            # These stand until there are newer ones.
            result.evaluation = earlier.evaluation
            if run := earlier.training:
                met = None if task.target_return is None else task.meets_target(run.evaluation)
                result.training = replace(run, reached_target=met)
            job, task = _resumed(job, checkpoint), replace(task, earlier=checkpoint.counters)
            result.samples = checkpoint.counters.samples
    narrator = TrainingNarrator("Training", told=len(task.earlier.curve))

    def watch(progress: Progress) -> None:
        narrator(progress)
        if folder and (checkpoint := progress.learner.checkpoint):
            with experiment.writing() as place:
                checkpoints.save(checkpoint, job.collector.policy, place)
            result.samples = checkpoint.counters.samples
            experiment.save(result)

    with experiment.running(result) as runtimes:
        result.training = training = runtimes.main.run(job, task, watch)
        result.samples, result.evaluation = training.samples, training.evaluation
        FaultNarrator()(training.faults)
    return result


def _resumed(job: Job, checkpoint: Checkpoint) -> Job:
    samples = checkpoint.counters.samples
    refill = (
        f"; the replay starts empty, and refills with {job.demand.prefill:,} samples"
        if job.demand.prefill
        else ""
    )
    log.info("Resuming at %s samples%s", f"{samples:,}", refill)
    # `repeat` picks the random streams, which must not be those already used.
    return replace(job, checkpoint=checkpoint, resumed_at=samples, repeat=samples)
