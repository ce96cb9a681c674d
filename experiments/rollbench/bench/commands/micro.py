"""The `micro` command: runs micro-benchmark suites in turn, interleaving each suite's repeats."""

import importlib
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from threadpoolctl import threadpool_limits

from rollbench.bench import machine
from rollbench.bench.harness import paths
from rollbench.bench.harness.recording import Folder, Recording
from rollbench.bench.harness.schedule import Schedule
from rollbench.bench.micro import summary
from rollbench.bench.micro.suite import Recipe, Suite, SuiteContext
from rollbench.bench.micro.suites import NAMES
from rollbench.bench.micro.work import TimedWork
from rollbench.config.micro_settings import MicroSettings
from rollbench.core.errors import BadInput, RunFailed, reporting_crashes
from rollbench.core.process.watchdog import IMPORT_SECONDS, Watchdog
from rollbench.results.micro import Case, MicroResult

log = logging.getLogger("rollbench")


def micro(suites: Sequence[str] = (), *, out: Folder = None, **options: Any) -> MicroResult:
    """Run the named micro-benchmark suites, or all of them if none is named.

    A case that fails is marked as failed, and the other cases still run.
    """
    recording, typed = Recording(out), MicroSettings.parse(options)
    settings, host = paths.located(typed), machine.describe()
    if settings.device == "cuda" and not host.gpus:
        raise BadInput("--device cuda needs an NVIDIA GPU, and none is visible. Use --device cpu.")
    chosen = {name: load_suite(name) for name in suites or NAMES}
    contexts = {name: SuiteContext(settings, host) for name in chosen}
    recipes = {name: list(suite.recipes(contexts[name])) for name, suite in chosen.items()}
    result = MicroResult(
        started_at=datetime.now(UTC),
        config=typed.model_dump(mode="json"),
        machine=host,
        threads={"actors": 1, "replay": 1, "learner": settings.learner_threads},
        suites={name: suite.call(settings) for name, suite in chosen.items()},
        cases=[Case(suite=s, name=r.name, unit=r.unit) for s in chosen for r in recipes[s]],
    )
    with recording.keeping(result):
        for number, name in enumerate(chosen, start=1):
            cases = [case for case in result.cases if case.suite == name]
            log.info("[%d/%d] %s", number, len(chosen), name)
            # `pop` frees one suite's replay buffers and networks before the next suite starts.
            with _closing(name, contexts.pop(name), result.warnings):
                _SuiteRun(settings, result, recording).measure(cases, recipes.pop(name))
    return result


def load_suite(name: str) -> Suite:
    if name not in NAMES:
        raise BadInput(f"there is no suite {name!r}; choose from {', '.join(NAMES)}")
    suite: Suite = importlib.import_module(f"rollbench.bench.micro.suites.{name}").SUITE
    return suite


@contextmanager
def _closing(suite: str, context: SuiteContext, warnings: list[str]) -> Iterator[None]:
    """Close the suite's envs and workers after the block, and turn a failure into a warning.

    An env that raises in `close` invalidates no measurement, so later suites still run.
    """
    try:
        yield
    finally:
        try:
            # Closing may include shutting down Ray.
            timeout = context.settings.step_timeout + IMPORT_SECONDS
            with reporting_crashes("closing"), Watchdog(timeout) as watchdog:
                watchdog.close(context.close, 1)
        except RunFailed as error:
            warnings.append(f"Closing the {suite} suite failed: {error.reason}")


@dataclass(frozen=True)
class _SuiteRun:
    """Builds and times the cases of one suite, and saves the result after every window."""

    settings: MicroSettings
    result: MicroResult
    recording: Recording

    def measure(self, cases: list[Case], recipes: list[Recipe]) -> None:
        """Time each case. All are built first, so that no start-up competes with a timed window."""
        works = [self._build(case, recipe) for case, recipe in zip(cases, recipes, strict=True)]
        built = [(case, work) for case, work in zip(cases, works, strict=True) if work]
        schedule = Schedule(built, self.settings.seed)
        with threadpool_limits(1, user_api="blas"):  # an actor also uses one BLAS thread
            for repeat, (case, work) in schedule.turns(self.settings.repeats):
                if case.status != "failed":
                    log.debug("%s: %s, repeat %d", case.suite, case.name, repeat + 1)
                    self._repeat(case, work)
                    self.recording.save(self.result)

    def _build(self, case: Case, recipe: Recipe) -> TimedWork | None:
        log.debug("%s: building %s", case.suite, case.name)
        began = time.perf_counter()
        watchdog = Watchdog(self.settings.step_timeout)
        deadline = watchdog.building(recipe.envs) if recipe.envs else nullcontext()
        try:
            with reporting_crashes("building the case"), watchdog, deadline:
                work = recipe.build()
        except (BadInput, RunFailed) as error:
            self._fail(case, error)
            return None
        case.setup_seconds = time.perf_counter() - began
        return work

    def _repeat(self, case: Case, work: TimedWork) -> None:
        s = self.settings
        try:
            with reporting_crashes("a timed call"):
                summary.add_window(case, work.watched_window(s.seconds, s.step_timeout), work)
        except (BadInput, RunFailed) as error:
            self._fail(case, error)
        warnings = self.result.warnings
        warnings += [each for each in dict.fromkeys(work.warnings) if each not in warnings]

    def _fail(self, case: Case, error: BadInput | RunFailed) -> None:
        summary.fail(case, str(error))
        log.info("%s: %s: failed: %s", case.suite, case.name, error.reason)
