"""Groups many stored runs into time series of comparable rates, and marks lasting changes."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rollbench.analysis.compare.change_points import change_points
from rollbench.analysis.compare.differences import plain_path, speed_settings
from rollbench.analysis.statistics import positive
from rollbench.config.settings import algorithm_title
from rollbench.results.common import Estimate
from rollbench.results.figures import configuration
from rollbench.results.history import Outline
from rollbench.results.profile import PROFILED


@dataclass
class HistoryEntry:
    """One run's rate in a time series."""

    folder: Path
    run: Outline
    status: str
    rate: Estimate | None
    # If a lasting change in the rate begins with this run: the rate after it ÷ the rate before.
    step: float | None = None


@dataclass
class Series:
    """The rates of one point of one workload over many runs, oldest first.

    All the runs in a series had the same hardware and the same speed-related settings.
    """

    workload: str
    point: str
    unit: str
    # The settings and hardware that distinguish this series from others with the same title.
    variant: str
    entries: list[HistoryEntry]

    @property
    def title(self) -> str:
        return f"{self.workload}, {self.point}" + (f" ({self.variant})" if self.variant else "")


@dataclass
class History:
    runs: int
    series: list[Series]
    warnings: list[str]


def history(runs: Mapping[Path, Outline], warnings: list[str]) -> History:
    """Group runs into series of comparable rates, listing the latest run's series first."""
    named: dict[tuple[str, str, str], dict[str, list[HistoryEntry]]] = defaultdict(dict)
    for folder in sorted(runs, key=lambda each: (runs[each].started_at, each), reverse=True):
        run = runs[folder]
        facts = json.dumps(
            speed_settings(run.kind, run.config) | run.machine.hardware(), sort_keys=True
        )
        for point, unit, status, rate in _rates(run):
            entry = HistoryEntry(
                folder, run, status, rate if rate and positive([rate.median]) else None
            )
            named[_workload(run), point, unit].setdefault(facts, []).append(entry)
    series = [
        Series(*name, variant, entries[::-1])
        for name, alike in named.items()
        for variant, entries in zip(_variants(alike), alike.values(), strict=True)
    ]
    for each in series:
        measured = [(entry, entry.rate.median) for entry in each.entries if entry.rate]
        for index, ratio in change_points([rate for _, rate in measured]).items():
            measured[index][0].step = ratio
    return History(len(runs), series, warnings)


def _workload(run: Outline) -> str:
    algo, env = (plain_path(str(run.config.get(name, ""))) for name in ("algo", "env"))
    trainer = algo if run.kind == "measure" else algorithm_title(algo)
    return "Micro-benchmarks" if run.kind == "micro" else f"{trainer} on {env}"


def _variants(encoded: Iterable[str]) -> list[str]:
    """Return a label for each setup, listing only the values that differ between the setups.

    Each setup is a JSON object of settings and hardware.
    """
    found = [json.loads(each) for each in encoded]
    names = sorted({name for facts in found for name in facts})
    differing = [n for n in names if any(facts.get(n) != found[0].get(n) for facts in found)]
    return [
        ", ".join(f"{name} {json.dumps(facts.get(name), ensure_ascii=False)}" for name in differing)
        for facts in found
    ]


def _rates(run: Outline) -> Iterator[tuple[str, str, str, Estimate | None]]:
    """Yield the name, unit, status and value of each rate that a run measured."""

    def status(own: str) -> str:
        return run.status if own in ("ok", "pending") else own

    if run.kind == "tune":
        best = run.best.samples_per_second if run.best else None
        yield "tune's best", "samples", run.status, best
        return
    for point in run.points:
        unit = "steps collected" if run.kind == "measure" else point.unit
        yield configuration(point), unit, status(point.status), point.samples_per_second
    for case in run.cases:
        if case.name != PROFILED:
            yield f"{case.suite}: {case.name}", case.unit, status(case.status), case.per_second
    if run.new:
        own = "failed" if run.change == "failed" else "ok"
        yield f"ab: {run.scope}", run.new.unit, status(own), run.new.samples_per_second
    if run.kind == "train":
        done = run.training
        rate = Estimate(median=done.samples_per_second) if done and done.seconds else None
        yield "train, with evaluation", "samples", run.status, rate
