"""The `sweep` command: measures throughput at several actor counts."""

import logging
import math
from dataclasses import replace
from functools import partial
from typing import Any

from rollbench.analysis import summary, sweep_warnings
from rollbench.analysis.advice.advising import Whereabouts, add_advice
from rollbench.analysis.forecast.forecasting import Question, forecast
from rollbench.analysis.forecast.inputs import series
from rollbench.analysis.recommendation import by_problem, measured, problem, recommend
from rollbench.analysis.verdict import judge
from rollbench.bench.experiment import Experiment
from rollbench.bench.harness import env_trials, short_windows
from rollbench.bench.harness.budgeting import Budget
from rollbench.bench.harness.durations import Pace, rounded
from rollbench.bench.harness.env_counts import MOST_ENVS, OpenSizes
from rollbench.bench.harness.narration import SweepNarrator
from rollbench.bench.harness.points import PlannedPoint, PointRunner
from rollbench.bench.harness.recording import Folder, Recording
from rollbench.bench.harness.schedule import Schedule
from rollbench.bench.harness.setup import Setup
from rollbench.bench.live import Observer
from rollbench.config.inference import call_share
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.config.tune_settings import SweepLimits
from rollbench.core.errors import BadInput
from rollbench.core.metrics.survey import Survey
from rollbench.results.common import variant
from rollbench.results.figures import configuration, counted
from rollbench.results.sweep import SweepResult
from rollbench.runtime.interface import Runtime
from rollbench.runtime.launch import surrounding_cluster
from rollbench.runtime.window import WindowTask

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
    budget = take_budget(settings)
    parsed = Settings.parse({"env": env, **settings})
    return run_sweep(parsed, out, resume=resume, address=address, budget=budget)


def take_budget(values: dict[str, Any]) -> Budget | None:
    """Remove `budget` from unparsed settings, and start its clock if one was given."""
    seconds = SweepLimits.taken_from(values).budget
    return Budget(seconds, values) if seconds else None


def run_sweep(
    settings: Settings,
    out: Folder,
    *,
    resume: bool = False,
    address: str | None = None,
    observer: Observer | None = None,
    most_envs: int = MOST_ENVS,
    budget: Budget | None = None,
) -> SweepResult:
    """Run a sweep from parsed settings. `observer` receives progress and each saved result.

    `most_envs` limits the env counts that the sweep chooses by itself for a tensor simulator.
    """
    address = surrounding_cluster(settings) if address is None else address
    sizes = OpenSizes.of(settings)._replace(several=True, most_envs=most_envs)
    if budget:
        earlier = Recording(out, resume).earlier if resume else None
        settings = budget.fitted(settings, earlier.config if earlier else None)
    experiment = Experiment(settings, out, address=address, resume=resume, open_sizes=sizes)
    return _Sweep(experiment, observer, budget).run()


class _Sweep:
    """One sweep in progress: it surveys the env, measures each point, and may then train each."""

    def __init__(
        self, experiment: Experiment, observer: Observer | None, budget: Budget | None
    ) -> None:
        self._experiment = experiment
        self._observer = observer
        self._budget = budget
        self._cores = experiment.machine.usable_cores
        self._runner = PointRunner(observer, attached=experiment.site.address is not None)
        self._settings = experiment.settings
        self._traces = experiment.traces
        result = experiment.earlier(SweepResult) or SweepResult(points=[], **experiment.header())
        result.status, result.error, result.config = "running", None, experiment.config
        self._result = result
        self._setups = {variant(setup.overrides): setup for setup in experiment.setups}
        self._entries = self._planned()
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
        most_actors = math.inf
        if self._budget:
            fewest = min(entry.job.actors for entry in self._entries if not entry.baseline)
            most_actors = self._budget.limit_actors(fewest, self._cores)
        needs = self._experiment.runtime_settings(most_actors)
        try:
            with self._experiment.running(self._result, needs) as runtime:
                self._publish()
                self._take_surveys(runtime)
                if self._budget:
                    self._measure_within(self._budget, runtime)
                else:
                    self._measure(runtime)
                if self._settings.forecast:
                    self._measure_for_forecast(runtime)
                if self._settings.target_return is not None:
                    self._train(runtime)
        finally:
            if self._observer is not None:
                self._observer.saved(self._result)
        return self._result

    def _planned(self) -> list[PlannedPoint]:
        """Plan each point and baseline, with the repeats that the result already holds."""
        result, setups = self._result, self._setups.values()
        points = [PlannedPoint.of(s, job, result.points) for s in setups for job in s.jobs]
        for each in points if result.usual_sizes else ():  # A forecast is for the usual sizes.
            usual = each.setup.plan(each.point.changes() | result.usual_sizes)
            each.point.sizing = replace(usual.sizing, call_share=call_share(usual))
        return points + [
            PlannedPoint.of(setup, setup.plan(alone), result.baselines, baseline=True)
            for setup in setups
            if setup.settings.baseline and setup.settings.backend == "ray"
            for alone in setup.settings.overridden({"actors": 1}).points()
            if any(point["envs_per_actor"] == alone["envs_per_actor"] for point in setup.points)
        ]

    def _take_surveys(self, runtime: Runtime) -> None:
        """Survey each distinct env once. Variants that run the same env share its survey."""
        result, first = self._result, env_trials.survey_key(self._experiment.setup)
        found: dict[str, Survey | None] = {}
        for name, setup in self._setups.items():
            if (env := env_trials.survey_key(setup)) not in found:
                found[env] = self._stored_survey(setup) or self._runner.attempt(
                    "Surveying one env alone", partial(self._survey, runtime, setup)
                )
            if env == first:
                result.survey = found[env]
            elif survey := found[env]:
                result.other_surveys[name] = survey

    def _survey(self, runtime: Runtime, setup: Setup) -> Survey | None:
        job, seconds = replace(setup.jobs[0], checkpoint=setup.checkpoint), setup.settings.seconds
        seconds = min(seconds, self._budget.survey_seconds) if self._budget else seconds
        return env_trials.take_survey(runtime, job, seconds)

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
        schedule = [entry for repeat, entry in ordered if repeat >= len(entry.point.repeats)]
        narrator = SweepNarrator([(each.job, self._window(each)) for each in schedule], self._cores)
        for done, entry in enumerate(schedule, start=1):
            if not entry.given_up:
                self._repeat(runtime, entry, f"[{done}/{len(schedule)}]", narrator)
            has_pace = not (entry.given_up or entry.baseline)
            narrator.end(entry.point.repeats[-1] if has_pace else None)

    def _measure_within(self, budget: Budget, runtime: Runtime) -> None:
        """Measure repeats until the budget is spent, with a smaller batch if that is needed."""
        narrator, first = SweepNarrator([], self._cores), self._entries[0]

        def pilot(job: Job) -> Pace | None:
            narrator.begin(name := "Timing a small batch")
            job = replace(job, checkpoint=first.setup.checkpoint)
            repeat = self._runner.attempt(name, lambda: runtime.run(job, WindowTask(0.5), narrator))
            return Pace.of_repeat(repeat) if repeat else None

        if budget.may_shrink(first.setup.overrides):
            window, count = self._window(first), len(self._entries)
            if sizes := budget.fitting_sizes(first.setup, window, count, pilot):
                self._result.usual_sizes = {name: self._experiment.config[name] for name in sizes}
                self._experiment.resize(sizes)
                self._result.points, self._result.baselines = [], []
                self._entries = self._planned()
        for entry in budget.turns(self._entries, self._window):
            self._repeat(runtime, entry, f"[{rounded(max(0, budget.left))} left]", narrator)
        if advice := budget.unsettled(self._entries, self._window):
            self._runner.notes["unsettled"] = advice
        self._publish()

    def _window(self, entry: PlannedPoint) -> WindowTask:
        survey = self._stored_survey(entry.setup)
        window = env_trials.window_for(entry.job, survey, entry.setup.settings)
        return replace(window, longest=short_windows.LONGEST) if self._budget else window

    def _repeat(
        self, runtime: Runtime, entry: PlannedPoint, prefix: str, narrator: SweepNarrator
    ) -> None:
        name = f"{prefix} {entry.name}, repeat {len(entry.point.repeats) + 1}"
        narrator.begin(name)
        untraced = not entry.baseline and entry.name not in self._traces.excerpts
        job = replace(entry.job, trace=self._settings.trace and untraced)
        with self._traces.keeping(entry.name, runtime, self._result):
            self._runner.measure(runtime, name, entry, job, self._window(entry), narrator)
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
            survey = self._stored_survey(setup)
            for point in (points := measured(of_variant)):
                fewest = next(p for p in points if p.envs_per_actor == point.envs_per_actor)
                point.bottleneck, point.verdict = judge(point, setup.settings, fewest, survey)
        folder, address = self._experiment.recording.folder, self._experiment.site.address
        seconds = self._budget.seconds if self._budget else None
        add_advice(result, Whereabouts(folder, address, seconds))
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
            *sweep_warnings.smaller_sizes(result),
            *sweep_warnings.warnings(result),
            *dict.fromkeys(recommendation_warnings),
            *summary.run_warnings(result.points, self._experiment.config["cuda_graph"]),
            *self._runner.notes.values(),
        ]
        s = self._settings
        cores = [s.forecast_cores] if s.forecast_cores else []
        question = Question(s.forecast, cores, s.forecast_learner_speedup)
        result.forecast, result.outlook = forecast(result, question)
