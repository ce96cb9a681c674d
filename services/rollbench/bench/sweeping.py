"""The main job: throughput across actor counts."""

import logging
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from rollbench.analysis import summary, unseen
from rollbench.analysis.costs import Findings
from rollbench.analysis.forecasting import forecast
from rollbench.analysis.recommendation import measured, recommend
from rollbench.analysis.verdict import judge
from rollbench.bench import env_trials
from rollbench.bench.experiment import Experiment
from rollbench.bench.live import LiveFeed, Observer
from rollbench.bench.narration import FaultNarrator, SweepNarrator, TrainingNarrator
from rollbench.bench.recording import Folder
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput, Hung, NoRoom, ProcessDied, RunFailed
from rollbench.results.figures import configuration, counted, figure
from rollbench.results.sweep import Point, SweepResult
from rollbench.runtime.interface import RayFailed, Watcher
from rollbench.runtime.launch import Runtimes, surrounding_cluster
from rollbench.runtime.learning import Figures, Task
from rollbench.runtime.progress import Progress
from rollbench.runtime.reference import machine_speed
from rollbench.runtime.stalls import Stalled, undisturbed

log = logging.getLogger("rollbench")

Finding = TypeVar("Finding")


def sweep(
    env: str,
    *,
    out: Folder = None,
    resume: bool = False,
    address: str | None = None,
    **settings: Any,
) -> SweepResult:
    """Measure samples per second at each actor count.

    `settings` are the command line's options, with underscores. With `out`, result.json is kept
    up to date in that folder, and report.html is written at the end. A point that breaks is
    marked failed and the sweep goes on. Raises `BadInput`, or `RunFailed` if Ray cannot start.
    """
    return run_sweep(Settings.parse({"env": env, **settings}), out, resume=resume, address=address)


def run_sweep(
    settings: Settings,
    out: Folder,
    *,
    resume: bool = False,
    address: str | None = None,
    observer: Observer | None = None,
) -> SweepResult:
    address = surrounding_cluster(settings) if address is None else address
    experiment = Experiment(settings, out, address=address, resume=resume)
    return _Sweep(experiment, observer, attached=address is not None).run()


@dataclass
class _Entry:
    job: Job
    point: Point
    baseline: bool
    given_up: bool = False

    @classmethod
    def of(cls, job: Job, earlier: list[Point], baseline: bool = False) -> "_Entry":
        envs, length = job.collector.envs, job.collector.rollout_length
        point = Point(actors=job.actors, envs_per_actor=envs, rollout_length=length)
        for old in earlier:
            if old.overrides == point.overrides:
                if old.status != "failed":
                    return cls(job, old, baseline)
                for repeat in old.repeats:  # it gets another chance, and keeps what it measured
                    summary.add_repeat(point, repeat)
                point.time_to_target = old.time_to_target
        return cls(job, point, baseline)

    @property
    def name(self) -> str:
        if self.baseline:
            return f"one process × {counted(self.point.envs_per_actor, 'env')}"
        return configuration(self.point)

    @property
    def trained_seeds(self) -> set[int]:
        trained = self.point.time_to_target
        return {run.seed for run in trained.runs} if trained else set()


class _Sweep:
    def __init__(self, experiment: Experiment, observer: Observer | None, attached: bool) -> None:
        self._attached = attached
        self._experiment = experiment
        self._observer = observer
        self._tell_faults = FaultNarrator()
        self._feed = LiveFeed(observer)
        self._settings = settings = experiment.settings
        result = experiment.earlier(SweepResult) or SweepResult(points=[], **experiment.header())
        result.status, result.error, result.config = "running", None, experiment.header()["config"]
        self._result = result
        self._entries = [_Entry.of(job, result.points) for job in experiment.jobs]
        if settings.baseline and settings.backend == "ray":
            jobs = map(experiment.plan, settings.overridden({"actors": 1}).points())
            self._entries += [_Entry.of(job, result.baselines, baseline=True) for job in jobs]
        self._checkpoint = experiment.checkpoint
        self._notes: dict[str, str] = {}
        self._first_to_fail: dict[str, str] = {}
        then, now = result.machine, experiment.machine
        if (then.commit, then.versions) != (now.commit, now.versions):
            self._notes["resumed"] = (
                "The sweep was resumed at another commit or with other library versions, "
                "so its repeats may not all measure the same code."
            )

    def run(self) -> SweepResult:
        self._analyse()
        for actors in self._settings.forecast:  # now, while it costs nothing to start again
            try:
                self._experiment.plan(self._entries[0].point.overrides | {"actors": actors})
            except BadInput as error:
                log.warning("There will be no forecast for %s: %s", counted(actors, "actor"), error)
        try:
            with self._experiment.running(self._result) as runtimes:
                self._publish()
                self._survey(runtimes)
                self._measure(runtimes)
                if self._settings.forecast and self._settings.backend == "ray":
                    self._inform_forecast(runtimes)
                if self._settings.target_return is not None:
                    self._train(runtimes)
        finally:
            if self._observer is not None:
                self._observer.saved(self._result)
        return self._result

    def _survey(self, runtimes: Runtimes) -> None:
        job = replace(self._entries[0].job, checkpoint=self._checkpoint)
        self._result.survey = self._result.survey or self._try(
            "Surveying one env alone",
            lambda: env_trials.take_survey(runtimes.main, job, self._settings.seconds),
        )

    def _inform_forecast(self, runtimes: Runtimes) -> None:
        result, seconds = self._result, self._settings.seconds
        if not (points := self._forecast_points()):
            return
        job = self._experiment.plan(points[-1].overrides)
        job = replace(job, checkpoint=self._checkpoint)
        result.link = result.link or self._try(
            "Measuring the network", lambda: runtimes.main.link(job.actors)
        )
        if survey := result.survey:
            result.queueing = result.queueing or self._try(
                "Stepping envs at the same instant",
                lambda: env_trials.find_queueing(runtimes.main, job, points[0], survey, seconds),
            )
        self._publish()

    def _try(self, name: str, trial: Callable[[], Finding]) -> Finding | None:
        """The sweep goes on without a trial that fails, and says so."""
        log.debug("%s", name)
        try:
            return undisturbed(trial, 1, partial(self._redoing, name))
        except RayFailed:
            raise
        except RunFailed as error:
            cause = str(error).splitlines()[0 if isinstance(error, Hung | ProcessDied) else -1]
            self._notes[name] = f"{name} failed, so the figures do without it: {cause}"
            return None

    def _measure(self, runtimes: Runtimes) -> None:
        settings = self._settings
        schedule = self._shuffled(self._entries, settings.repeats)
        schedule = [(i, entry) for i, entry in schedule if i >= len(entry.point.repeats)]
        windows = {
            entry.name: env_trials.window_for(entry.job, self._result.survey, settings)
            for entry in self._entries
        }
        narrator = SweepNarrator([(entry.job, windows[entry.name]) for _, entry in schedule])
        for done, (index, entry) in enumerate(schedule, start=1):
            if entry.given_up:
                continue
            name = f"[{done}/{len(schedule)}] {entry.name}, repeat {index + 1}"
            narrator.begin(name)
            job = replace(entry.job, repeat=index, checkpoint=self._checkpoint)
            try:
                repeat = self._run(runtimes, entry, job, windows[entry.name], narrator)
            except RayFailed:
                raise
            except RunFailed as error:
                log.info("%s: failed: %s", name, str(error).splitlines()[-1])
                self._give_up(entry, error)
            else:
                if not self._attached:  # or it would be the speed of the driver's host alone
                    repeat = replace(repeat, machine_speed=machine_speed())
                summary.add_repeat(entry.point, repeat)
                log.info("%s: %s samples/s", name, figure(repeat.samples_per_second))
            self._publish()

    def _train(self, runtimes: Runtimes) -> None:
        entries = [entry for entry in self._entries if not (entry.baseline or entry.given_up)]
        schedule = self._shuffled(entries, self._settings.seeds)
        task = self._experiment.training_task()
        for done, (index, entry) in enumerate(schedule, start=1):
            job = replace(entry.job, seed=self._settings.seed + index)
            if job.seed in entry.trained_seeds:
                continue
            name = f"[{done}/{len(schedule)}] training {entry.name}, seed {job.seed}"
            try:
                narrator = TrainingNarrator(name, logging.DEBUG)
                training = self._run(runtimes, entry, job, task, narrator)
            except RayFailed:
                raise
            except RunFailed as error:
                failure = f"training {entry.name} with seed {job.seed} failed"
                self._result.error = f"{failure}: {error}"
                cause = str(error).splitlines()[-1]
                self._notes[name] = f"Counted as never arriving: {failure}: {cause}"
                summary.add_training(entry.point, job.seed, None)
            else:
                summary.add_training(entry.point, job.seed, training)
                outcome = "reached" if training.reached_target else "missed"
                log.info("%s: %s the target after %.1f s", name, outcome, training.seconds)
            self._publish()

    def _run(
        self, runtimes: Runtimes, entry: _Entry, job: Job, task: Task[Figures], narrator: Watcher
    ) -> Figures:
        def watch(progress: Progress) -> None:
            narrator(progress)
            self._feed.update(job, progress)

        def attempt() -> Figures:
            if entry.baseline:
                return runtimes.baseline.run(job, task, narrator)
            ledger = None
            try:
                figures = runtimes.main.run(job, task, watch)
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
        cause = str(error).splitlines()[0]
        log.warning("%s is being redone: %s", name, cause)
        self._notes[f"{name} {re.sub(r'[0-9.]', '', cause)}"] = f"{name} was redone: {cause}"

    def _give_up(self, entry: _Entry, error: RunFailed) -> None:
        entry.given_up = True
        if isinstance(error, NoRoom | Stalled) and entry.point.repeats:  # no fault of the point's
            entry.point.status = "degraded"
            self._notes[entry.name] = f"{entry.name} has fewer repeats than asked for: {error}"
        else:
            # A traceback is given once, however many points the same fault brings down.
            *above, last = str(error).splitlines()
            first = self._first_to_fail.setdefault(last, entry.name)
            message = f"as at {first}: {last}" if above and first != entry.name else str(error)
            entry.point = summary.failed(entry.point, message)

    def _shuffled(self, entries: list[_Entry], passes: int) -> list[tuple[int, _Entry]]:
        """Each entry once in a pass, so that a drift in the machine falls on all of them alike."""
        rng = random.Random(self._settings.seed)
        schedule = []
        for index in range(passes):
            order = rng.sample(entries, len(entries))
            if not index:  # only a Ray point reports its pace, for the estimate of the duration
                order.sort(key=lambda entry: entry.baseline)
            schedule += [(index, entry) for entry in order]
        return schedule

    def _publish(self) -> None:
        self._analyse()
        self._experiment.save(self._result)
        if self._observer is not None:
            self._observer.saved(self._result)

    def _analyse(self) -> None:
        result, settings = self._result, self._settings
        resolved = settings.model_copy(update={"vectorization": result.config["vectorization"]})
        result.points = [entry.point for entry in self._entries if not entry.baseline]
        result.baselines = [entry.point for entry in self._entries if entry.baseline]
        summary.add_scaling(result.points)
        failed = [point for point in result.points if point.status == "failed"]
        for point in (points := measured(result.points)):
            fewest = next(p for p in points if p.envs_per_actor == point.envs_per_actor)
            point.bottleneck, point.verdict = judge(point, resolved, fewest, failed)
        result.recommendation, warnings = recommend(result.points, result.baselines)
        run_warnings = summary.run_warnings(result.points, settings.cuda_graph)
        result.warnings = [
            *self._experiment.warnings,
            *unseen.warnings(result),
            *warnings,
            *run_warnings,
            *self._notes.values(),
        ]
        findings = Findings(self._forecast_points(), result.queueing, result.link)
        result.forecast, result.outlook = forecast(findings, settings, self._experiment.plan)

    def _forecast_points(self) -> list[Point]:
        """Those with the recommended envs per actor."""
        chosen = self._result.recommendation or self._result.points[0]
        points = measured(self._result.points)
        return [point for point in points if point.envs_per_actor == chosen.envs_per_actor]
