"""The main job: throughput across actor counts."""

import logging
import random
from dataclasses import dataclass, replace
from typing import Any

from rollbench.bench import summary
from rollbench.bench.experiment import Experiment, Folder
from rollbench.bench.forecasting import forecast
from rollbench.bench.narration import SweepNarrator, TrainingNarrator
from rollbench.bench.recommendation import measured, recommend
from rollbench.bench.report.figures import configuration, figure
from rollbench.bench.result import Point, SweepResult
from rollbench.bench.verdict import judge
from rollbench.core.errors import RunFailed
from rollbench.core.settings import Settings
from rollbench.runtime.job import Job
from rollbench.runtime.launch import Runtimes
from rollbench.runtime.window import Measure

log = logging.getLogger("rollbench")


def sweep(env: str, *, out: Folder = None, **settings: Any) -> SweepResult:
    """Measure samples per second at each actor count.

    `settings` are the command line's options, with underscores. With `out`, result.json is kept
    up to date in that folder, and report.html is written at the end. A point that breaks is
    marked failed and the sweep goes on. Raises `BadInput`, or `RunFailed` if Ray cannot start.
    """
    return _Sweep(Experiment(Settings.parse({"env": env, **settings}), out)).run()


@dataclass
class _Entry:
    job: Job
    point: Point
    baseline: bool = False

    @classmethod
    def of(cls, job: Job, baseline: bool = False) -> "_Entry":
        envs, length = job.collector.envs, job.collector.rollout_length
        return cls(
            job, Point(actors=job.actors, envs_per_actor=envs, rollout_length=length), baseline
        )

    @property
    def name(self) -> str:
        if self.baseline:
            return f"one process × {self.point.envs_per_actor} envs"
        return configuration(self.point)


class _Sweep:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._settings = settings = experiment.settings
        self._cores = experiment.machine.usable_cores
        self._entries = [_Entry.of(job) for job in experiment.jobs]
        if settings.baseline and settings.backend == "ray":
            jobs = [experiment.plan(1, envs) for envs in sorted(settings.envs_per_actor)]
            self._entries += [_Entry.of(job, baseline=True) for job in jobs]
        self._result = SweepResult(points=[], **experiment.header())
        self._notes: list[str] = []

    def run(self) -> SweepResult:
        self._analyse()
        with self._experiment.running(self._result) as runtimes:
            self._measure(runtimes)
            if self._settings.target_return is not None:
                self._train(runtimes)
        return self._result

    def _measure(self, runtimes: Runtimes) -> None:
        settings, schedule = self._settings, self._shuffled(self._entries, self._settings.repeats)
        narrator = SweepNarrator([entry.job for _, entry in schedule], settings.seconds)
        task = Measure(settings.seconds, self._cores)
        for done, (index, entry) in enumerate(schedule, start=1):
            if entry.point.status == "failed":
                continue
            name = f"[{done}/{len(schedule)}] {entry.name}, repeat {index + 1}"
            narrator.begin(name)
            runtime = runtimes.baseline if entry.baseline else runtimes.main
            try:
                repeat = runtime.run(replace(entry.job, repeat=index), task, narrator)
            except RunFailed as error:
                entry.point = summary.failed(entry.point, str(error))
                log.info("%s: failed: %s", name, str(error).splitlines()[-1])
            else:
                summary.add_repeat(entry.point, repeat, self._cores)
                log.info("%s: %s samples/s", name, figure(repeat.samples_per_second))
                if repeat.device.eager_reason and settings.cuda_graph:
                    self._note(f"The GPU update ran eagerly: {repeat.device.eager_reason}")
            self._analyse()
            self._experiment.save(self._result)

    def _train(self, runtimes: Runtimes) -> None:
        entries = [e for e in self._entries if not e.baseline and e.point.status != "failed"]
        schedule = self._shuffled(entries, self._settings.seeds)
        for done, (index, entry) in enumerate(schedule, start=1):
            job = replace(entry.job, seed=self._settings.seed + index)
            name = f"[{done}/{len(schedule)}] training {entry.name}, seed {job.seed}"
            narrator = TrainingNarrator(name, logging.DEBUG)
            try:
                training = runtimes.main.run(job, self._experiment.training_task(), narrator)
            except RunFailed as error:
                self._result.error = f"training {entry.name} with seed {job.seed} failed: {error}"
                self._note(f"Left out of the time to target: {self._result.error}")
            else:
                summary.add_training(entry.point, training)
                outcome = "reached" if training.reached_target else "missed"
                log.info("%s: %s the target after %.1f s", name, outcome, training.seconds)
            self._analyse()
            self._experiment.save(self._result)

    def _shuffled(self, entries: list[_Entry], rounds: int) -> list[tuple[int, _Entry]]:
        """Each entry once a round, so that a drift in the machine falls on all of them alike."""
        rng = random.Random(self._settings.seed)
        schedule = []
        for index in range(rounds):
            order = rng.sample(entries, len(entries))
            if not index:  # only a Ray point reports its pace, for the estimate of the duration
                order.sort(key=lambda entry: entry.baseline)
            schedule += [(index, entry) for entry in order]
        return schedule

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)

    def _analyse(self) -> None:
        result, settings = self._result, self._settings
        result.points = [entry.point for entry in self._entries if not entry.baseline]
        result.baselines = [entry.point for entry in self._entries if entry.baseline]
        summary.add_scaling(result.points)
        for point in measured(result.points):
            point.bottleneck, point.verdict = judge(point, settings, self._cores)
        result.recommendation, warnings = recommend(result.points, result.baselines)
        result.warnings = warnings + self._notes
        envs = (result.recommendation or result.points[0]).envs_per_actor
        result.forecast, result.outlook = forecast(
            result.points, envs, settings, self._cores, self._experiment.plan
        )
