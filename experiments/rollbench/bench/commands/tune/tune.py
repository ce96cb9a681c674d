"""Runs a search: explores candidates, measures the finalists again, and checks that they learn."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbench.analysis import summary
from rollbench.analysis.compare.time_to_target import learns_slower
from rollbench.analysis.recommendation import measured, median, rate
from rollbench.analysis.statistics import welch
from rollbench.bench.commands.tune.measuring import CandidateRefused, CandidateRunner
from rollbench.bench.commands.tune.search import Search, cheapest_of_the_best
from rollbench.bench.commands.tune.space import Candidate, SearchSpace, user_choices
from rollbench.bench.experiment import Experiment
from rollbench.bench.harness import env_trials, paths
from rollbench.bench.harness.points import PlannedPoint, PointRunner
from rollbench.bench.harness.recording import Folder
from rollbench.bench.harness.schedule import Schedule
from rollbench.bench.harness.setup import Setup
from rollbench.bench.harness.short_windows import SLOW_NETWORK_RATE
from rollbench.bench.live import Observer
from rollbench.config import settings_file
from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from rollbench.core.errors import BadInput, RunFailed
from rollbench.results import store
from rollbench.results.figures import configuration, counted
from rollbench.results.sweep import Recommendation
from rollbench.results.tune import BEST_FILE, Best, Gain, TuneResult
from rollbench.runtime.interface import Runtime
from rollbench.runtime.launch import surrounding_cluster

log = logging.getLogger("rollbench")

# These five are shares of the time budget.
_SURVEY = 1 / 200  # sets the length of the survey
_WINDOW = 1 / 90  # the length of one window during the search
_EXPLORING = 0.52  # no new candidate is tried after this
_SEARCHING = 0.62  # the final begins by this time
_OVERRUN = 0.1  # how far the search may run past its deadline

_SHORTEST_WINDOW = 0.6  # seconds
_SHUTDOWN_SECONDS = 2.5
_MOST_SEARCH_WINDOWS = 3  # the most windows that one contender gets before the final
_FINAL_PASSES = 4  # the final's windows are sized so that this many passes fit
_FAR_BEHIND = 0.5  # a finalist below this share of the leader's rate cannot win
_USABLE_MEMORY = 0.8  # the share of the machine's memory that a candidate may use


def tune(
    env: str,
    *,
    out: Folder = None,
    resume: bool = False,
    address: str | None = None,
    **settings: Any,
) -> TuneResult:
    """Search for the settings that run an env fastest, for `budget` seconds.

    `settings` are the command line's options, with underscores for hyphens. A setting that you give
    is kept at your value instead of being searched. If `out` is given, result.json, report.html and
    best.yaml are written to that folder. Raises `BadInput` for invalid settings, or `RunFailed` if
    Ray cannot start or no candidate works.
    """
    limits = TuneSettings.taken_from(settings)
    parsed = Settings.parse({"env": env, **settings})
    return run_tune(parsed, limits, out, resume=resume, address=address)


def run_tune(
    settings: Settings,
    limits: TuneSettings,
    out: Folder,
    *,
    resume: bool = False,
    address: str | None = None,
    observer: Observer | None = None,
) -> TuneResult:
    """Run a search from parsed settings. `observer` receives progress and each saved result."""
    began = time.monotonic()
    if settings.vary or settings.forecast or settings.trace:
        raise BadInput(
            "--vary, --forecast and --trace are for sweep, not tune. Run tune first, and then "
            "sweep with --config best.yaml."
        )
    address = surrounding_cluster(settings) if address is None else address
    choices = user_choices(settings)
    # Validate with the fewest actors and envs that any candidate uses. A vector env of a fixed size
    # may still set the number of envs.
    least = settings.overridden({n: min(choices.get(n, (1,))) for n in Candidate._fields[:2]})
    least.model_fields_set.difference_update({"envs_per_actor"} - set(choices))
    experiment = Experiment(least, out, address=address, resume=resume)
    earlier = experiment.recording.earlier
    if earlier and settings.inference == "auto" and (held := earlier.config.get("inference")):
        settings = settings.model_copy(update={"inference": held})
    given = {*user_choices(settings), "inference_threads"}
    experiment.config |= dict.fromkeys(Candidate._fields)
    experiment.config |= settings.model_dump(mode="json", include=given)
    return _Tune(experiment, settings, limits, observer, began).run()


def _refuse_edited_best(earlier: TuneResult | None, folder: Path | None) -> None:
    """Refuse to resume if the search would overwrite the user's changes to best.yaml."""
    if not (earlier and earlier.best and folder and (file := folder / BEST_FILE).is_file()):
        return
    if file.read_bytes() != settings_file.text(earlier.best.settings).encode():
        raise BadInput(
            f"cannot resume: {file} was edited, and the search would overwrite it. Rename it first."
        )


class _Tune:
    """One search in progress, with its time budget and the candidates measured so far."""

    def __init__(
        self,
        experiment: Experiment,
        settings: Settings,
        limits: TuneSettings,
        observer: Observer | None,
        began: float,
    ) -> None:
        self._experiment, self._observer = experiment, observer
        self._settings = settings = paths.located(settings)
        earlier = experiment.earlier(TuneResult)
        _refuse_edited_best(earlier, experiment.recording.folder)
        stored = earlier.limits if earlier else {}
        self._limits = limits = TuneSettings.parse(stored | limits.model_dump(exclude_unset=True))
        self._began = began
        self._space = SearchSpace.of(experiment, settings, limits)
        usual = self._space.defaults(settings, experiment.settings.vectorization)
        self._defaults = usual._replace(inference=self._default_inference(usual, earlier))
        self._runner = PointRunner(observer, attached=experiment.site.address is not None)
        self._candidates = candidates = CandidateRunner(
            experiment.site, settings, self._defaults, self._runner
        )
        self._result = result = earlier or TuneResult(
            points=[],
            limits={},
            defaults=candidates.configuration(self._defaults),
            **experiment.header(),
        )
        if any(getattr(limits, name) != stored[name] for name in stored.keys() - {"budget"}):
            raise BadInput("cannot resume with other limits: only --budget may change")
        result.status, result.error, result.limits = "running", None, limits.model_dump()
        self._tried = {candidates.candidate(point): point for point in result.points}
        self._finalists = {candidates.candidate(point): point for point in result.finalists}
        self._skipped: set[Candidate] = set()

    def _default_inference(self, usual: Candidate, earlier: TuneResult | None) -> str:
        """Return the mode that `train` would choose, or that a resumed search began with."""
        if usual.inference != "auto":
            return usual.inference
        if earlier:
            return str(earlier.defaults.overrides.get("inference", "actor"))
        try:
            setup = Setup(self._experiment.site, self._settings.overridden(usual._asdict()), {})
        except BadInput:  # the search records this error when it tries the defaults
            setup = self._experiment.setup
        return setup.settings.inference

    def run(self) -> TuneResult:
        first = {"actors": self._defaults.actors, "inference": self._defaults.inference}
        needs = self._settings.overridden(first | {"baseline": False})
        spent = self._result.seconds
        try:
            with self._experiment.running(self._result, needs) as runtime:
                if spent:  # a resumed search's start-up does not count against the budget
                    self._began = time.monotonic() - spent
                self._survey(runtime)
                self._explore(runtime)
                self._narrow_down(runtime)
                self._final(runtime)
                if self._settings.target_return is not None:
                    self._train(runtime)
        finally:
            if self._observer is not None:
                self._observer.saved(self._result)
        return self._result

    @property
    def _search(self) -> Search:
        site, most = self._experiment.site, self._limits.max_memory
        memory = math.inf if site.address else _USABLE_MEMORY * site.machine.memory_bytes
        width = self._experiment.setup.environment.width
        survey = self._result.survey
        return Search(self._space, self._tried, survey, width, most * 2**30 if most else memory)

    def _seconds_left(self, share: float = 1.0) -> float:
        """Return the seconds until this share of the budget is spent.

        The share is taken of the time that remains after start-up and shutdown.
        """
        whole, start = self._limits.budget - _SHUTDOWN_SECONDS, self._result.startup_seconds or 0
        return self._began + start + share * (whole - start) - time.monotonic()

    def _survey(self, runtime: Runtime) -> None:
        setup, seconds = self._experiment.setup, _SURVEY * self._limits.budget
        job = replace(setup.jobs[0], checkpoint=setup.checkpoint)
        self._candidates.survey = self._result.survey = self._result.survey or self._runner.attempt(
            "Surveying one env alone", lambda: env_trials.take_survey(runtime, job, seconds)
        )

    def _explore(self, runtime: Runtime) -> None:
        """Measure new candidates until none is promising or the time for exploring is used up."""
        while found := next(self._next_candidates(), None):
            self._measure(runtime, *found)
        if not self._search.ranked():
            first = next(iter(self._tried.values()), None)
            why = f". At {configuration(first)}: {first.error}" if first else " with these settings"
            raise RunFailed(f"none of the configurations that tune tried could run{why}")

    def _next_candidates(self) -> Iterator[tuple[PlannedPoint, float]]:
        """Yield the untried candidates that there is time for, each with its expected rate."""
        search, usual = self._search, self._defaults
        if not (started := bool(search.ranked())):
            slow = SLOW_NETWORK_RATE if self._experiment.jobs[0].collector.policy.encoder else 1e4
            one_each = usual._replace(envs_per_actor=1)
            starts = map(self._space.within, (usual, one_each, one_each._replace(actors=1)))
            proposals = ((each, min(slow, search.env_ceiling(each))) for each in starts)
        for each, expected in search.proposals() if started else proposals:
            if each in self._tried or each in self._skipped:
                continue
            if started and self._seconds_left(_EXPLORING) < self._window_seconds:
                return
            try:
                entry = self._candidates.entry(each)
            except BadInput as error:
                self._skip(each, error, record=isinstance(error, CandidateRefused) or not started)
                continue
            needed = self._candidates.duration(each, expected, self._window_seconds)
            if not started or needed < self._seconds_left(_SEARCHING):
                yield entry, expected

    def _skip(self, each: Candidate, error: BadInput, record: bool) -> None:
        """Leave a candidate out of the search.

        With `record`, it is listed as a failed point, unless another point has the same error.
        """
        self._skipped.add(each)
        if record and all(point.error != str(error) for point in self._tried.values()):
            self._tried[each] = point = self._candidates.refused(each, error)
            log.info("%s: refused: %s", configuration(point), error.summary)

    @property
    def _window_seconds(self) -> float:
        return max(_SHORTEST_WINDOW, _WINDOW * self._limits.budget)

    def _narrow_down(self, runtime: Runtime) -> None:
        """Measure the contenders again, for as long as they stay close to the leader."""
        while len(contenders := self._search.contenders()) > 1:
            each = min(contenders, key=lambda each: len(self._tried[each].repeats))
            entry, expected = (
                self._candidates.entry(each, self._tried[each]),
                median(self._tried[each]),
            )
            needed = self._candidates.duration(each, expected, self._window_seconds)
            if len(entry.point.repeats) >= _MOST_SEARCH_WINDOWS or needed > self._seconds_left(
                _SEARCHING
            ):
                return
            self._measure(runtime, entry, expected)

    def _measure(self, runtime: Runtime, entry: PlannedPoint, expected: float) -> None:
        allowed = self._seconds_left(_SEARCHING + _OVERRUN) if self._search.ranked() else math.inf
        deadline, seconds = time.monotonic() + allowed, self._window_seconds
        self._candidates.measure(
            runtime, self._log_prefix("search"), entry, expected, seconds, deadline
        )
        self._tried[self._candidates.candidate(entry.point)] = entry.point
        self._publish()

    def _final(self, runtime: Runtime) -> None:
        """Measure the finalists and the default settings in new, interleaved windows.

        The search's own windows are not reused, because the best of many noisy measurements tends
        to overstate its rate.
        """
        search = self._search
        chosen = [*search.finalists(), *[self._defaults] * (self._defaults in search.ranked())]
        entries = {each: self._candidates.entry(each, self._finalists.get(each)) for each in chosen}
        self._finalists = {each: entry.point for each, entry in entries.items()}
        expected = {each: median(self._tried[each]) for each in entries}
        close = [each for each in entries if expected[each] >= _FAR_BEHIND * max(expected.values())]
        seconds = max(_SHORTEST_WINDOW, self._seconds_left() / len(entries) / _FINAL_PASSES / 1.3)
        took = dict.fromkeys(entries, 0.0)  # each finalist's seconds in the latest pass
        schedule = Schedule(entries)
        for number in range(self._settings.repeats):
            # If time is short, finalists that are far behind stop after two windows, which is
            # enough for a confidence interval.
            short = (self._settings.repeats - number) * sum(took.values()) > self._seconds_left()
            only_close = number >= 2 and short
            rivals = [each for each in schedule.next_pass() if each in close or not only_close]
            if number >= 2 and 0.8 * sum(took[each] for each in rivals) > self._seconds_left():
                break
            for each in rivals:
                entry, began = entries[each], time.monotonic()
                if len(entry.point.repeats) == number and entry.point.status != "failed":
                    name = self._log_prefix("final")
                    length = seconds if each in close else self._window_seconds
                    self._candidates.measure(runtime, name, entry, expected[each], length, math.inf)
                    self._finalists[each] = entry.point
                    self._publish()
                took[each] = time.monotonic() - began
        if not measured(self._finalists.values()):
            raise RunFailed("every finalist failed when it was measured again")
        self._publish()

    def _train(self, runtime: Runtime) -> None:
        """Train with the winner and with the defaults, to compare their time to --target-return."""
        rivals = dict.fromkeys([self._fastest(), self._defaults])
        entries = [
            self._candidates.entry(each, self._finalists[each])
            for each in rivals
            if each in self._finalists and measured([self._finalists[each]])
        ]
        spent = self._result.seconds
        for index, entry in Schedule(entries).turns(self._settings.seeds):
            if (seed := self._settings.seed + index) not in entry.trained_seeds:
                self._runner.train(runtime, f"training {entry.name}, seed {seed}", entry, seed)
                self._began = time.monotonic() - spent  # training does not count against the budget
                self._publish()

    def _log_prefix(self, stage: str) -> str:
        return f"[{time.monotonic() - self._began:.0f}/{self._limits.budget:g} s, {stage}]"

    def _fastest(self) -> Candidate:
        return cheapest_of_the_best({e: p for e, p in self._finalists.items() if measured([p])})

    def _publish(self) -> None:
        """Update the conclusions, save result.json and best.yaml, and notify the observer."""
        result = self._result
        result.seconds = time.monotonic() - self._began
        result.points, result.finalists = list(self._tried.values()), [*self._finalists.values()]
        result.warnings = [
            *self._experiment.warnings,
            *summary.run_warnings(result.finalists, self._settings.cuda_graph),
            *self._runner.notes.values(),
            *self._caveats(),
        ]
        if measured(result.finalists):
            self._choose()
        self._experiment.recording.save(result)
        if result.best and self._experiment.recording.folder:
            with self._experiment.recording.writing() as out:
                store.write_text(out / BEST_FILE, settings_file.text(result.best.settings))
        if self._observer is not None:
            self._observer.saved(result)

    def _choose(self) -> None:
        """Record the winner and its gain. The defaults win if the fastest one learns slower."""
        result, each = self._result, self._fastest()
        usual = self._finalists.get(self._defaults)
        if usual and learns_slower(self._finalists[each], usual):
            each = self._defaults
        point, setup = self._finalists[each], self._candidates.entry(each).setup
        settings, result.threads = settings_file.settings_of(setup.settings), setup.threads()
        result.best = Best(**point.identity(), settings=settings, samples_per_second=rate(point))
        result.recommendation = Recommendation(**point.identity())
        others = rate(usual).values if usual and usual is not point and measured([usual]) else []
        test = welch(others, rate(point).values)
        result.gain = Gain(ratio=test.ratio, low=test.low, high=test.high) if test else None

    def _caveats(self) -> Iterator[str]:
        """Yield warnings about the shortcuts that the time budget forced."""
        for each, point in self._finalists.items():
            if point.repeats and (job := self._candidates.shrunk.get(each)):
                yield (
                    f"To fit the budget, {configuration(point)} was measured with a batch of "
                    f"{job.options.batch_size:,} and rollouts of "
                    f"{counted(job.collector.rollout_length, 'step')}."
                )
        if self._result.seconds > (1 + _OVERRUN) * self._limits.budget:
            yield (
                "The budget was too short for this env: the search ran over it, and tried few "
                "candidates. Raise --budget."
            )
