"""A sweep as people read it."""

from typing import Any, get_args

from rollbench.core.timers import Phase
from rollbench.report import charts
from rollbench.report import sweep_tables as tables
from rollbench.report.answer import answer
from rollbench.report.sweep_rows import SWEEP_COLUMNS, sweep_rows
from rollbench.report.view import View
from rollbench.results.figures import configuration, counted
from rollbench.results.sweep import SweepResult

_TABLES = (
    *(tables.throughput, tables.work, tables.episodes, tables.copies, tables.ledger),
    *(tables.restarts, tables.hosts, tables.time_to_target),
)


def _failures(result: SweepResult) -> list[tuple[str, str | None]]:
    baselines = [(f"1 process × {counted(p.envs_per_actor, 'env')}", p) for p in result.baselines]
    points = [(configuration(point), point) for point in result.points]
    return [(name, point.error) for name, point in baselines + points]


def _page(result: SweepResult) -> dict[str, Any]:
    named = [(name, p) for name, p in tables.named_points(result) if p.status != "failed"]
    sections = [t(result) for t in (tables.episodes, tables.copies, tables.restarts, tables.hosts)]
    seen = {phase for _, point in named for shares in point.time.values() for phase in shares}
    series = {
        configuration(point): point.time_to_target.runs
        for point in result.points
        if point.time_to_target and point.time_to_target.runs
    }
    return {
        "throughput_chart": charts.throughput_svg(result),
        "learning_chart": charts.learning_svg(series, result),
        "throughput": tables.throughput(result),
        "forecast": tables.forecast(result),
        "work": tables.work(result),
        "ledger": tables.ledger(result),
        "sections": [each for each in sections if each.rows],
        "time_to_target": tables.time_to_target(result),
        "timed": [(name, point) for name, point in named if point.time],
        "judged": [(name, point) for name, point in named if point.verdict],
        "phases": {phase: phase.replace("_", " ") for phase in get_args(Phase) if phase in seen},
    }


VIEW = View[SweepResult](
    tables=lambda result: [table(result) for table in _TABLES],
    answer=answer,
    failures=_failures,
    page=_page,
    columns=SWEEP_COLUMNS,
    rows=sweep_rows,
)
