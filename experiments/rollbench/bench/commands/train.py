"""The `train` command: trains one configuration until a step budget or a target return."""

import logging
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from rollbench.bench.experiment import Experiment
from rollbench.bench.harness.env_counts import OpenSizes
from rollbench.bench.harness.narration import FaultNarrator, TrainingNarrator
from rollbench.bench.harness.recording import Folder
from rollbench.bench.harness.setup import DEFAULT_ACTORS
from rollbench.bench.harness.tensorboard import TensorBoard, check_installed
from rollbench.bench.live import LiveFeed, Observer
from rollbench.config.job import Job, resumed
from rollbench.config.settings import Settings
from rollbench.core.data.checkpoint import Checkpoint
from rollbench.core.errors import BadInput, ProcessDied, RunFailed
from rollbench.core.metrics.measurements import Fault, Training
from rollbench.results import checkpoints, store
from rollbench.results.training import TrainResult
from rollbench.runtime.interface import Runtime
from rollbench.runtime.launch import surrounding_cluster
from rollbench.runtime.progress import Progress
from rollbench.runtime.stalls import RoleLost, Stalled

log = logging.getLogger("rollbench")

# Saving the replay buffer holds this many copies of it in memory: the replay's own, one to send,
# two in Ray's object store, and the bytes of the file.
_TABLE_COPIES = 5


def train(
    env: str,
    *,
    out: Folder = None,
    resume: bool = False,
    address: str | None = None,
    tensorboard: bool = False,
    **settings: Any,
) -> TrainResult:
    """Train until `max_steps` samples are used, or an evaluation confirms `target_return`.

    `settings` are the command line's options, with underscores for hyphens. If `out` is given,
    result.json, report.html, checkpoint.npz and policy.npz are written to that folder. Raises
    `BadInput` for invalid settings, or `RunFailed` if training fails.
    """
    return run_training({"env": env, **settings}, out, resume, address, tensorboard, None)


def run_training(
    settings: dict[str, Any],
    out: Folder,
    resume: bool,
    address: str | None,
    tensorboard: bool,
    observer: Observer | None,
) -> TrainResult:
    """Validate the settings and train. A resumed run that is already complete is returned as is."""
    if tensorboard:
        if out is None:
            raise BadInput("tensorboard needs a folder to write its logs to: give `out`")
        check_installed()
    open_sizes = OpenSizes.of_options(settings)
    if settings.get("actors") is None:
        settings["actors"] = DEFAULT_ACTORS
    parsed = Settings.parse(settings | {"baseline": False})
    if parsed.checkpoint is not None:
        raise BadInput(
            "--checkpoint is a sweep's setting. To continue a training run from its own "
            "checkpoint, use --resume."
        )
    parsed.require_one_point("train")
    address = surrounding_cluster(parsed) if address is None else address
    experiment = Experiment(parsed, out, address=address, resume=resume, open_sizes=open_sizes)
    earlier, task = experiment.earlier(TrainResult), experiment.setup.training_task()
    final = earlier.evaluation if earlier and earlier.status == "complete" else None
    if earlier and final and task.is_met_by(final) and task.is_scored_like(final):
        log.info("This run is complete; raise --max-steps or --target-return to train further")
        return earlier
    return _Training(experiment, earlier, tensorboard, observer).run()


class _Training:
    """One training run, which restarts from its latest checkpoint if the learner or replay dies.

    The saved result, checkpoint and policy always describe the same weights.
    """

    def __init__(
        self,
        experiment: Experiment,
        earlier: TrainResult | None,
        tensorboard: bool,
        observer: Observer | None,
    ) -> None:
        self._experiment, settings = experiment, experiment.settings
        self._tensorboard, self._feed = tensorboard, LiveFeed(observer)
        self._job = replace(
            experiment.jobs[0], save_replay=settings.save_replay, trace=settings.trace
        )
        self._task = replace(
            experiment.setup.training_task(), checkpoint_seconds=settings.checkpoint_seconds
        )
        self._result = TrainResult(**experiment.header())
        self._checkpoint: Checkpoint | None = None  # the latest checkpoint
        if settings.save_replay:
            self._check_save_replay()
        if earlier and experiment.recording.folder:
            self._resume_from(earlier, experiment.recording.folder)

    def run(self) -> TrainResult:
        result, max_restarts = self._result, self._job.max_restarts
        faults: list[Fault] = []
        with (
            self._experiment.running(result) as runtime,
            self._experiment.traces.keeping("training", runtime, result),
        ):
            if self._checkpoint:
                # If the run was killed while saving, policy.npz may be older than the checkpoint.
                self._write(self._checkpoint)
            for restarts in count():
                try:
                    training = self._attempt(runtime)
                    break
                except ProcessDied as error:
                    if restarts == max_restarts:
                        raise RunFailed(
                            f"after {max_restarts} restarts (--max-restarts), {error}"
                        ) from None
                    log.warning("Going back to the last checkpoint, since %s", error)
                    result.restarts.append(error.summary)
                    faults += error.faults if isinstance(error, RoleLost) else []
            result.training = training = replace(training, faults=faults + training.faults)
            result.samples, result.evaluation = training.samples, training.evaluation
            result.curve = training.curve
            FaultNarrator()(training.faults)
        return result

    def _attempt(self, runtime: Runtime) -> Training:
        """Train from the latest checkpoint, or from the start, until training ends or fails."""
        job, task = self._job, self._task
        if checkpoint := self._checkpoint:
            job, task = resumed(job, checkpoint), replace(task, earlier=checkpoint.counters)
            log.info(
                "Resuming at %s samples%s", f"{job.resumed_at:,}", _replay_note(job, checkpoint)
            )
        narrator = TrainingNarrator("Training", task)
        stalled_before = self._result.stalled_seconds

        board = None
        if self._tensorboard:
            with self._experiment.recording.writing() as folder:
                board = TensorBoard(folder, task.earlier)

        def watch(progress: Progress) -> None:
            narrator(progress)
            self._feed.update(job, progress)
            if board:
                board(progress)
            self._result.stalled_seconds = stalled_before + progress.stalled
            if progress.learner.checkpoint:
                self._on_checkpoint(progress.learner.checkpoint)

        try:
            return runtime.run(job, task, watch)
        except Stalled as error:  # a stall spoils the timings, but not the policy
            assert isinstance(error.figures, Training)
            return error.figures
        finally:
            self._feed.end_run(None)
            if board:
                board.close()

    def _on_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Save a new checkpoint, after removing the previous policy's score from the result."""
        result = self._result
        # This order keeps the old score from ever being on disk beside the new policy.
        if result.evaluation or result.training:
            result.evaluation = result.training = None
            self._experiment.recording.save(result)
        self._set_latest(checkpoint)
        self._write(checkpoint)

    def _write(self, checkpoint: Checkpoint) -> None:
        if self._experiment.recording.folder:
            with self._experiment.recording.writing() as folder:
                checkpoints.save(checkpoint, self._job.collector.policy, folder)
                store.save(self._result, folder)

    def _set_latest(self, checkpoint: Checkpoint) -> None:
        """Make this the checkpoint to restart from, and copy its counters into the result."""
        self._checkpoint, counters = checkpoint, checkpoint.counters
        self._result.samples, self._result.curve = counters.samples, list(counters.curve)
        self._result.diagnostics = list(counters.diagnostics)

    def _resume_from(self, earlier: TrainResult, folder: Path) -> None:
        """Load the checkpoint and the history of the stored run that --resume continues."""
        result, task = self._result, self._task
        if (checkpoint := checkpoints.load(folder)) is None:
            if earlier.samples:
                raise BadInput(
                    f"cannot resume: {folder / checkpoints.CHECKPOINT} is missing. "
                    "To start again, choose another --out."
                )
            return
        self._set_latest(checkpoints.fitted_to(checkpoint, self._job.collector.policy))
        result.restarts, result.stalled_seconds = list(earlier.restarts), earlier.stalled_seconds
        if (run := earlier.training) and run.updates == checkpoint.counters.updates:
            met = None if task.target_return is None else task.meets_target(run.evaluation)
            result.training, result.evaluation = replace(run, reached_target=met), run.evaluation

    def _check_save_replay(self) -> None:
        """Warn if --save-replay has no effect, and refuse it if saving would exhaust memory."""
        job, memory = self._job, self._experiment.machine.memory_bytes
        if not job.demand.prefill:
            self._result.warnings.append(
                warning := "--save-replay is ignored: it is for off-policy runs."
            )
            log.warning("%s", warning)
            return
        row = job.algorithm.table.sample_bytes(job.collector.policy.spaces)
        copies = _TABLE_COPIES + 2 * bool(job.shards)  # The learner joins the shards' parts.
        if (needed := copies * row * job.demand.capacity) > memory:
            raise BadInput(
                f"--save-replay needs room for {copies} copies of the replay buffer, or "
                f"{needed / 2**30:.1f} GiB, and this machine has {memory / 2**30:.1f} GiB. "
                f"--replay-capacity {memory // (copies * row)} would fit."
            )


def _replay_note(job: Job, checkpoint: Checkpoint) -> str:
    """Return the end of the "Resuming" message, which says if the replay buffer was restored."""
    if checkpoint.table:
        return ", with the saved replay"
    prefill = job.demand.prefill
    return f"; the replay starts empty, and refills with {prefill:,} samples" if prefill else ""
