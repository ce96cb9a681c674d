"""Measures and trains one point at a time, for a sweep or a search, and deals with its faults."""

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
from rollbench.config.job import Job
from rollbench.core.errors import Hung, NoRoom, ProcessDied, RunFailed
from rollbench.results.figures import configuration, figure
from rollbench.results.sweep import Point
from rollbench.runtime.interface import RayFailed, Runtime, Watcher
from rollbench.runtime.learning import Figures, Task
from rollbench.runtime.progress import Progress
from rollbench.runtime.reference import machine_speed
from rollbench.runtime.stalls import Stalled, undisturbed
from rollbench.runtime.window import Measure

log = logging.getLogger("rollbench")

Finding = TypeVar("Finding")


@dataclass
class PlannedPoint:
    setup: Setup
    job: Job
    point: Point
    baseline: bool
    given_up: bool = False

    @classmethod
    def of(
        cls, setup: Setup, job: Job, earlier: Iterable[Point] = (), baseline: bool = False
    ) -> "PlannedPoint":
        if baseline:
            job = replace(job, sizing=replace(job.sizing, backend="serial"))
        point = Point(
            actors=job.actors,
            envs_per_actor=job.collector.envs,
            overrides=setup.overrides,
            rollout_length=job.collector.rollout_length,
            sizing=job.sizing,
        )
        for old in earlier:
            if old.key == point.key:
                if old.status != "failed":
                    old.sizing = job.sizing
                    return cls(setup, job, old, baseline)
                for repeat in old.repeats:  # it gets another chance, and keeps what it measured
                    summary.add_repeat(point, repeat)
                point.time_to_target = old.time_to_target
        return cls(setup, job, point, baseline)

    @property
    def name(self) -> str:
        return configuration(self.point, one_process=self.baseline)

    @property
    def trained_seeds(self) -> set[int]:
        trained = self.point.time_to_target
        return {run.seed for run in trained.runs} if trained else set()


class Runner:
    """Only `RayFailed` gets out of it. Any other failure ends up in a point, or in `notes`."""

    def __init__(self, observer: Observer | None, attached: bool) -> None:
        self.notes: dict[str, str] = {}
        self._attached = attached
        self._tell_faults = FaultNarrator()
        self._feed = LiveFeed(observer)
        self._first_to_fail: dict[str, str] = {}

    def attempt(self, name: str, trial: Callable[[], Finding]) -> Finding | None:
        """A trial of the env alone, which the run can do without."""
        log.debug("%s", name)
        try:
            return undisturbed(trial, 1, partial(self._redoing, name))
        except RayFailed:
            raise
        except RunFailed as error:
            cause = error.summary if isinstance(error, Hung | ProcessDied) else error.reason
            self.notes[name] = f"{name} failed, so the figures do without it: {cause}"
            return None

    def measure(
        self,
        runtime: Runtime,
        name: str,
        entry: PlannedPoint,
        job: Job,
        task: Measure,
        watch: Watcher,
    ) -> None:
        """Adds a repeat to the entry's point."""
        job = replace(job, repeat=len(entry.point.repeats), checkpoint=entry.setup.checkpoint)
        try:
            repeat = self._run(runtime, entry, job, task, watch)
        except RayFailed:
            raise
        except RunFailed as error:
            log.info("%s: failed: %s", name, error.reason)
            self._give_up(entry, error)
        else:
            if not self._attached:  # or it would be the speed of the driver's host alone
                repeat = replace(repeat, machine_speed=machine_speed())
            summary.add_repeat(entry.point, repeat)
            log.info("%s: %s samples/s", name, figure(repeat.samples_per_second))

    def train(self, runtime: Runtime, name: str, entry: PlannedPoint, seed: int) -> str | None:
        """Adds a run to the point's time to target. Returns the error of one that broke."""
        job, task = replace(entry.job, seed=seed), entry.setup.training_task()
        narrator = TrainingNarrator(name, task, logging.DEBUG)
        try:
            training = self._run(runtime, entry, job, task, narrator)
        except RayFailed:
            raise
        except RunFailed as error:
            failure = f"training {entry.name} with seed {seed} failed"
            self.notes[name] = f"Counted as never arriving: {failure}: {error.reason}"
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
        narrator: Watcher,
    ) -> Figures:
        def watch(progress: Progress) -> None:
            narrator(progress)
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
            self._redoing(f"A run of {entry.name}", error)
            entry.point.restarts += isinstance(error, ProcessDied)

        restarts = entry.point.restarts
        figures = undisturbed(attempt, job.max_restarts, redoing)
        if entry.point.restarts > restarts:
            entry.point.status = "degraded"
        self._tell_faults(figures.faults)
        return figures

    def _redoing(self, name: str, error: RunFailed) -> None:
        cause = error.summary
        log.warning("%s is being redone: %s", name, cause)
        self.notes[f"{name} {re.sub(r'[0-9.]', '', cause)}"] = f"{name} was redone: {cause}"

    def _give_up(self, entry: PlannedPoint, error: RunFailed) -> None:
        entry.given_up = True
        if isinstance(error, NoRoom | Stalled) and entry.point.repeats:  # no fault of the point's
            entry.point.status = "degraded"
            self.notes[entry.name] = f"{entry.name} has fewer repeats than asked for: {error}"
        else:
            # A traceback is given once, however many points the same fault brings down.
            first = self._first_to_fail.setdefault(error.reason, entry.name)
            shown_already = error.details and first != entry.name
            message = f"as at {first}: {error.reason}" if shown_already else str(error)
            entry.point = summary.failed(entry.point, message)
