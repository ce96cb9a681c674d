"""Measures or trains one point at a time for `sweep` and `tune`, and records any failure."""

import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from rollbench.analysis import summary
from rollbench.bench.harness.narration import FaultNarrator, TrainingNarrator
from rollbench.bench.harness.setup import Setup
from rollbench.bench.live import LiveFeed, Observer
from rollbench.config.inference import call_share
from rollbench.config.job import Job, in_one_process
from rollbench.core.errors import Hung, NoRoom, ProcessDied, RunFailed
from rollbench.results.figures import configuration, figure
from rollbench.results.sweep import Point
from rollbench.runtime.interface import ProgressCallback, RayFailed, Runtime
from rollbench.runtime.learning import Figures, Task
from rollbench.runtime.progress import Progress
from rollbench.runtime.reference import machine_speed
from rollbench.runtime.stalls import Stalled, undisturbed
from rollbench.runtime.window import WindowTask

log = logging.getLogger("rollbench")

Outcome = TypeVar("Outcome")


@dataclass
class PlannedPoint:
    """A point to measure, with the job that runs it and the results so far."""

    setup: Setup
    job: Job
    point: Point
    baseline: bool
    given_up: bool = False

    @classmethod
    def of(
        cls, setup: Setup, job: Job, earlier: Iterable[Point] = (), baseline: bool = False
    ) -> "PlannedPoint":
        """Plan the point for a job, keeping the repeats of a matching point in `earlier`."""
        if baseline:
            job = in_one_process(job)
        sizing = replace(job.sizing, call_share=call_share(job))
        point = Point(
            actors=job.actors,
            envs_per_actor=job.collector.envs,
            overrides=setup.overrides,
            rollout_length=job.collector.rollout_length,
            sizing=sizing,
        )
        for old in earlier:
            if old.key == point.key:
                if old.status != "failed":
                    old.sizing = sizing
                    return cls(setup, job, old, baseline)
                # A failed point is tried again, and keeps the repeats that it finished.
                for repeat in old.repeats:
                    summary.add_repeat(point, repeat)
                point.time_to_target = old.time_to_target
        return cls(setup, job, point, baseline)

    @property
    def name(self) -> str:
        return configuration(self.point, one_process=self.baseline)

    @property
    def trained_seeds(self) -> set[int]:
        """The seeds for which this point has already finished a training run."""
        trained = self.point.time_to_target
        return {run.seed for run in trained.runs} if trained else set()


class PointRunner:
    """Runs the repeats and training runs of points, and retries those that were disturbed.

    A failure is recorded in its point or in `notes`, and the command continues. Only `RayFailed` is
    raised, because nothing more can run after it.
    """

    def __init__(self, observer: Observer | None, attached: bool) -> None:
        self.notes: dict[str, str] = {}  # warnings for the result; the keys prevent duplicates
        self._attached = attached
        self._log_faults = FaultNarrator()
        self._feed = LiveFeed(observer)
        self._first_to_fail: dict[str, str] = {}

    def attempt(self, name: str, trial: Callable[[], Outcome]) -> Outcome | None:
        """Run an optional measurement, such as the survey. If it fails, warn and return None."""
        log.debug("%s", name)
        try:
            return undisturbed(trial, 1, partial(self._note_retry, name))
        except RayFailed:
            raise
        except RunFailed as error:
            cause = error.summary if isinstance(error, Hung | ProcessDied) else error.reason
            self.notes[name] = f"{name} failed, so the results leave that measurement out: {cause}"
            return None

    def measure(
        self,
        runtime: Runtime,
        name: str,
        entry: PlannedPoint,
        job: Job,
        task: WindowTask,
        watch: ProgressCallback,
    ) -> None:
        """Measure one repeat and add it to the entry's point, or record why it failed."""
        job = replace(job, repeat=len(entry.point.repeats), checkpoint=entry.setup.checkpoint)
        try:
            repeat = self._run(runtime, entry, job, task, watch)
        except RayFailed:
            raise
        except RunFailed as error:
            log.info("%s: failed: %s", name, error.reason)
            self._give_up(entry, error)
        else:
            if not self._attached:  # on a cluster, this would time only the driver's host
                repeat = replace(repeat, machine_speed=machine_speed())
            summary.add_repeat(entry.point, repeat)
            log.info("%s: %s samples/s", name, figure(repeat.samples_per_second))

    def train(self, runtime: Runtime, name: str, entry: PlannedPoint, seed: int) -> str | None:
        """Train the point with one seed, and record how long it took to reach the target return.

        Returns the error message if training failed, and otherwise None.
        """
        job, task = replace(entry.job, seed=seed), entry.setup.training_task()
        narrator = TrainingNarrator(name, task, logging.DEBUG)
        try:
            training = self._run(runtime, entry, job, task, narrator)
        except RayFailed:
            raise
        except RunFailed as error:
            failure = f"training {entry.name} with seed {seed} failed"
            self.notes[name] = f"Counted as not reaching the target: {failure}: {error.reason}"
            summary.add_training(entry.point, seed, None)
            return f"{failure}: {error}"
        summary.add_training(entry.point, seed, training)
        outcome = "reached" if training.reached_target else "missed"
        log.info("%s: %s the target after %.1f s", name, outcome, training.seconds)
        return None

    def _run(
        self,
        runtime: Runtime,
        entry: PlannedPoint,
        job: Job,
        task: Task[Figures],
        narrator: ProgressCallback,
    ) -> Figures:
        """Run the job and report its progress. Retry it if a process stalled or died."""

        def watch(progress: Progress) -> None:
            narrator(progress)
            if progress.is_known:
                self._feed.update(job, progress)

        def attempt() -> Figures:
            if entry.baseline:
                return runtime.run(job, task, narrator)
            ledger = None
            try:
                figures = runtime.run(job, task, watch)
                ledger = figures.ledger
                return figures
            except Stalled as error:
                ledger = error.figures.ledger if error.figures else None
                raise
            finally:
                self._feed.end_run(ledger)

        def redoing(error: RunFailed) -> None:
            self._note_retry(f"A run of {entry.name}", error)
            entry.point.restarts += isinstance(error, ProcessDied)

        restarts = entry.point.restarts
        figures = undisturbed(attempt, job.max_restarts, redoing)
        if entry.point.restarts > restarts:
            entry.point.status = "degraded"
        self._log_faults(figures.faults)
        return figures

    def _note_retry(self, name: str, error: RunFailed) -> None:
        cause = error.summary
        log.warning("%s is being redone: %s", name, cause)
        # The key omits numbers, so that stalls of different lengths share one warning.
        self.notes[f"{name} {re.sub(r'[0-9.]', '', cause)}"] = f"{name} was redone: {cause}"

    def _give_up(self, entry: PlannedPoint, error: RunFailed) -> None:
        """Stop measuring a point after an error, and mark it as failed or degraded."""
        entry.given_up = True
        # The machine or cluster is to blame, so the repeats that finished remain valid.
        if isinstance(error, NoRoom | Stalled) and entry.point.repeats:
            entry.point.status = "degraded"
            self.notes[entry.name] = f"{entry.name} has fewer repeats than asked for: {error}"
        else:
            # If several points fail for the same reason, only the first shows the traceback.
            first = self._first_to_fail.setdefault(error.reason, entry.name)
            shown_already = error.details and first != entry.name
            message = f"as at {first}: {error.reason}" if shown_already else str(error)
            entry.point = summary.failed(entry.point, message)
