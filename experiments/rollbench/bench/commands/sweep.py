"""The `sweep` command: measures throughput at several actor counts."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

from rollbench.analysis import summary, sweep_warnings
from rollbench.analysis.forecast.forecasting import Question, forecast
from rollbench.analysis.forecast.inputs import series
from rollbench.analysis.recommendation import by_problem, measured, problem, recommend
from rollbench.analysis.verdict import judge
from rollbench.bench.experiment import Experiment
from rollbench.bench.harness import env_trials
from rollbench.bench.harness.env_counts import MOST_ENVS, OpenSizes
from rollbench.bench.harness.narration import SweepNarrator
from rollbench.bench.harness.points import PlannedPoint, PointRunner
from rollbench.bench.harness.recording import Folder
from rollbench.bench.harness.schedule import Schedule
from rollbench.bench.harness.setup import Setup
from rollbench.bench.live import Observer
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.metrics.survey import Survey
from rollbench.results.common import variant
from rollbench.results.figures import configuration, counted
from rollbench.results.sweep import SweepResult
from rollbench.runtime.interface import Runtime
from rollbench.runtime.launch import surrounding_cluster

log = logging.getLogger("rollbench")


def sweep(
    env: str,
    *,
    out: Folder = None,
    resume: bool = False,
    address: str | None = None,
    **settings: Any,
) -> SweepResult:
    """Measure samples per second at each actor count.

    `settings` are the command line's options, with underscores for hyphens. If `out` is given,
    result.json in that folder is updated after every repeat, and report.html is written at the end.
    A point that fails is marked as failed, and the sweep continues with the others. Raises
    `BadInput` for invalid settings, or `RunFailed` if Ray cannot start.
    """
    return run_sweep(Settings.parse({"env": env, **settings}), out, resume=resume, address=address)


def run_sweep(
    settings: Settings,
    out: Folder,
    *,
    resume: bool = False,
    address: str | None = None,
    observer: Observer | None = None,
    most_envs: int = MOST_ENVS,
) -> SweepResult:
    """Run a sweep from parsed settings. `observer` receives progress and each saved result.

    `most_envs` limits the env counts that the sweep chooses by itself for a tensor simulator.
    """
    address = surrounding_cluster(settings) if address is None else address
    sizes = OpenSizes.of(settings)._replace(several=True, most_envs=most_envs)
    experiment = Experiment(settings, out, address=address, resume=resume, open_sizes=sizes)
    return _Sweep(experiment, observer, attached=address is not None).run()


class _Sweep:
    """One sweep in progress: it surveys the env, measures each point, and may then train each."""

    def __init__(self, experiment: Experiment, observer: Observer | None, attached: bool) -> None:
        self._experiment = experiment
        self._observer = observer
        self._runner = PointRunner(observer, attached)
        self._settings = experiment.settings
        self._traces = experiment.traces
        result = experiment.earlier(SweepResult) or SweepResult(points=[], **experiment.header())
        result.status, result.error, result.config = "running", None, experiment.config
        self._result = result
        self._setups = {variant(setup.overrides): setup for setup in experiment.setups}
        setups = self._setups.values()
        self._entries = [PlannedPoint.of(s, job, result.points) for s in setups for job in s.jobs]
        self._entries += [
            PlannedPoint.of(setup, setup.plan(alone), result.baselines, baseline=True)
            for setup in setups
            if setup.settings.baseline and setup.settings.backend == "ray"
            for alone in setup.settings.overridden({"actors": 1}).points()
        ]
        stored, current = result.machine, experiment.machine
        if (stored.commit, stored.versions) != (current.commit, current.versions):
            self._runner.notes["resumed"] = (
                "The sweep was resumed at another commit or with other library versions, "
                "so its repeats may not all measure the same code."
            )

    def run(self) -> SweepResult:
        self._analyse()
        # Warn before measuring, while the user can still restart at no cost.
        for actors in self._settings.forecast:
            try:
                self._experiment.setup.plan(self._entries[0].point.changes() | {"actors": actors})
            except BadInput as error:
                log.warning("There will be no forecast for %s: %s", counted(actors, "actor"), error)
        try:
            with self._experiment.running(self._result) as runtime:
                self._publish()
                self._take_surveys(runtime)
                self._measure(runtime)
                if self._settings.forecast:
                    self._measure_for_forecast(runtime)
                if self._settings.target_return is not None:
                    self._train(runtime)
        finally:
            if self._observer is not None:
                self._observer.saved(self._result)
        return self._result

    def _take_surveys(self, runtime: Runtime) -> None:
        """Survey each distinct env once. Variants that run the same env share its survey."""
        result, first = self._result, env_trials.survey_key(self._experiment.setup)
        found: dict[str, Survey | None] = {}
        for name, setup in self._setups.items():
            if (env := env_trials.survey_key(setup)) not in found:
                found[env] = self._stored_survey(setup) or self._runner.attempt(
                    "Surveying one env alone", partial(_take_survey, runtime, setup)
                )
            if env == first:
                result.survey = found[env]
            elif survey := found[env]:
                result.other_surveys[name] = survey

    def _stored_survey(self, setup: Setup) -> Survey | None:
        """Return the survey of this setup's env, if the result already holds one."""
        if env_trials.survey_key(setup) == env_trials.survey_key(self._experiment.setup):
            return self._result.survey
        return self._result.other_surveys.get(variant(setup.overrides))

    def _measure_for_forecast(self, runtime: Runtime) -> None:
        """Take the extra measurements that a forecast of more actors needs.

        They are the speed of the network, and whether envs wait for a resource that they share.
        """
        result, (chosen, points) = self._result, series(self._result)
        setup = self._setups[chosen.variant]
        if not points or setup.settings.backend == "serial":
            return
        job = replace(setup.plan(points[-1].changes()), checkpoint=setup.checkpoint)
        result.link = result.link or self._runner.attempt(
            "Measuring the network", lambda: runtime.link(job.actors)
        )
        if survey := self._stored_survey(setup):
            seconds = setup.settings.seconds
            result.queueing = result.queueing or self._runner.attempt(
                "Stepping envs at the same instant",
                lambda: env_trials.find_queueing(runtime, job, points[0], survey, seconds),
            )
        self._publish()

    def _measure(self, runtime: Runtime) -> None:
        """Measure every repeat that the result still lacks, and save the result after each."""
        turns = Schedule(self._entries, self._settings.seed).turns(self._settings.repeats)
        # Baselines come last in the first pass. They report no progress, and the estimate of the
        # sweep's duration needs the pace of the first repeat.
        ordered = sorted(turns, key=lambda t: (t.repeat, t.repeat == 0 and t.item.baseline))
        schedule = [
            (
                entry,
                env_trials.window_for(
                    entry.job, self._stored_survey(entry.setup), entry.setup.settings
                ),
            )
            for repeat, entry in ordered
            if repeat >= len(entry.point.repeats)
        ]
        narrator = SweepNarrator([(entry.job, window) for entry, window in schedule])
        for done, (entry, window) in enumerate(schedule, start=1):
            if not entry.given_up:
                name = (
                    f"[{done}/{len(schedule)}] {entry.name}, repeat {len(entry.point.repeats) + 1}"
                )
                narrator.begin(name)
                untraced = not entry.baseline and entry.name not in self._traces.excerpts
                job = replace(entry.job, trace=self._settings.trace and untraced)
                with self._traces.keeping(entry.name, runtime, self._result):
                    self._runner.measure(runtime, name, entry, job, window, narrator)
                self._publish()

    def _train(self, runtime: Runtime) -> None:
        """Train each working point once per seed, to measure its time to --target-return."""
        entries = [entry for entry in self._entries if not (entry.baseline or entry.given_up)]
        schedule = list(Schedule(entries, self._settings.seed).turns(self._settings.seeds))
        for done, (index, entry) in enumerate(schedule, start=1):
            if (seed := entry.job.seed + index) not in entry.trained_seeds:
                name = f"[{done}/{len(schedule)}] training {entry.name}, seed {seed}"
                error = self._runner.train(runtime, name, entry, seed)
                self._result.error = error or self._result.error
                self._publish()

    def _publish(self) -> None:
        """Update the conclusions, save the result, and pass it to the observer."""
        self._analyse()
        self._experiment.recording.save(self._result)
        if self._observer is not None:
            self._observer.saved(self._result)

    def _analyse(self) -> None:
        """Recompute the verdicts, recommendation, warnings and forecast from the repeats so far."""
        result = self._result
        result.points = [entry.point for entry in self._entries if not entry.baseline]
        result.baselines = [entry.point for entry in self._entries if entry.baseline]
        summary.add_scaling(result.points)
        for name, setup in self._setups.items():
            of_variant = [point for point in result.points if point.variant == name]
            failed = [point for point in of_variant if point.status == "failed"]
            for point in (points := measured(of_variant)):
                fewest = next(p for p in points if p.envs_per_actor == point.envs_per_actor)
                point.bottleneck, point.verdict = judge(point, setup.settings, fewest, failed)
        result.recommendation, _ = recommend(result.points, result.baselines)
        if best := result.recommendation:
            result.timeline = self._traces.excerpts.get(configuration(best), result.timeline)
        recommendation_warnings = [
            warning
            for name, points in by_problem(result.points).items()
            for warning in recommend(points, [p for p in result.baselines if problem(p) == name])[1]
        ]
        result.warnings = [
            *self._experiment.warnings,
            *sweep_warnings.warnings(result),
            *dict.fromkeys(recommendation_warnings),
            *summary.run_warnings(result.points, self._experiment.config["cuda_graph"]),
            *self._runner.notes.values(),
        ]
        s = self._settings
        cores = [s.forecast_cores] if s.forecast_cores else []
        question = Question(s.forecast, cores, s.forecast_learner_speedup)
        result.forecast, result.outlook = forecast(result, question)


def _take_survey(runtime: Runtime, setup: Setup) -> Survey | None:
    job = replace(setup.jobs[0], checkpoint=setup.checkpoint)
    return env_trials.take_survey(runtime, job, setup.settings.seconds)
