"""The view of a sweep, which brings together its tables, answer, page and CSV."""

from dataclasses import asdict, fields
from typing import get_args

from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Phase
from rollbench.report import charts
from rollbench.report.view import (
    Page,
    Row,
    View,
)
from rollbench.report.views import sweep_tables as tables
from rollbench.report.views.run import run_view
from rollbench.report.views.sweep_answer import answer, next_command, recommended_point
from rollbench.results.common import Estimate
from rollbench.results.figures import configuration
from rollbench.results.inference import InferenceFigures
from rollbench.results.sweep import Point, SweepResult

_TABLES = (
    *(tables.throughput, tables.work, tables.memory, tables.inference, tables.episodes),
    *(tables.copies, tables.ledger, tables.restarts, tables.hosts, tables.time_to_target),
)
_SECTIONS = (
    *(tables.memory, tables.inference, tables.episodes),
    *(tables.copies, tables.restarts, tables.hosts),
)
_POINT_FIELDS = (
    *("policy_lag", "samples_per_insert", "cores_used", "gpu_utilization"),
    *("speedup", "efficiency", "bottleneck"),
)
_EVEN_IF_FAILED = (
    *("actors", "envs_per_actor", "variant", "status", "oversubscribed", "rollout_length"),
    *("restarts", "recovery_seconds", "unsent_samples", "error"),
)
_EPISODE_FIELDS = ("episodes", "episode_length", "reset_share", "steps_per_env", "correction")
_COPY_FIELDS = ("step_median", "step_p99", "step_slowest", "straggling")
POINT_COLUMNS = (
    *("kind", "actors", "envs_per_actor", "status", "recommended", "oversubscribed", "repeats"),
    *("samples_per_second", "low", "high", "collected_per_second", "gradient_samples_per_second"),
    *_POINT_FIELDS,
    "rollout_length",
    *(field.name for field in fields(Ledger)),
    *("seconds_to_target", "samples_to_target", "seeds_missed"),
    *("restarts", "recovery_seconds", "unsent_samples", "actor_hosts", "learner_host", "error"),
    *_EPISODE_FIELDS,
    "env_steps_per_second",
    *_COPY_FIELDS,
    *("variant", "forecast_cores"),
    *(f"inference_{name}" for name in InferenceFigures.model_fields),
    "env_memory_bytes",
)


def _failures(result: SweepResult) -> list[tuple[str, str | None]]:
    baselines = [(configuration(point, one_process=True), point) for point in result.baselines]
    points = [(configuration(point), point) for point in result.points]
    return [(name, point.error) for name, point in baselines + points]


def _page(result: SweepResult) -> Page:
    named = [(name, p) for name, p in tables.named_points(result) if p.status != "failed"]
    seen = {phase for _, point in named for shares in point.time.values() for phase in shares}
    series = {
        configuration(point): [charts.Learning(r.curve, r.reached_target) for r in trained.runs]
        for point in result.points
        if (trained := point.time_to_target) and trained.runs
    }
    values = {
        "throughput_chart": charts.throughput_svg(result),
        "learning_chart": charts.learning_svg(series, result),
        "throughput": tables.throughput(result),
        "forecast": tables.forecast(result),
        "work": tables.work(result),
        "ledger": tables.ledger(result),
        "sections": [table(result) for table in _SECTIONS],
        "time_to_target": tables.time_to_target(result),
        "roles": list(dict.fromkeys(role for _, point in named for role in point.time)),
        "timed": [(name, point) for name, point in named if point.time],
        "judged": [(name, point) for name, point in named if point.verdict],
        "phases": {phase: phase.replace("_", " ") for phase in get_args(Phase) if phase in seen},
    }
    return Page("sweep.html.jinja", values)


def _rows(result: SweepResult) -> list[Row]:
    """Return a CSV row for each baseline, point and forecast."""
    chosen = recommended_point(result)
    rows = [
        {"kind": kind, "recommended": point is chosen, **point_row(point)}
        for kind, points in (("baseline", result.baselines), ("point", result.points))
        for point in points
    ]
    return rows + [
        {
            "kind": "forecast",
            "actors": each.actors,
            "envs_per_actor": each.envs_per_actor,
            "variant": each.variant,
            "bottleneck": each.bottleneck,
            "forecast_cores": each.cores,
            **_rate(each.samples_per_second),
        }
        for each in result.forecast
    ]


def point_row(point: Point) -> Row:
    """Return a point's CSV cells. A failed or pending point has none for its figures."""
    row: Row = {name: getattr(point, name) for name in _EVEN_IF_FAILED}
    row["actor_hosts"] = " ".join(point.hosts.get("actors", []))
    row["learner_host"] = " ".join(point.hosts.get("learner", []))
    if point.status == "failed" or point.samples_per_second is None:
        return row
    row |= _rate(point.samples_per_second) | asdict(point.ledger)
    row |= {name: getattr(point, name) for name in (*_POINT_FIELDS, *_EPISODE_FIELDS)}
    row["env_memory_bytes"] = point.env_memory_bytes
    row["repeats"] = len(point.samples_per_second.values)
    if point.copies:
        row |= {name: getattr(point.copies, name) for name in _COPY_FIELDS}
    if point.inference:
        row |= {f"inference_{name}": value for name, value in point.inference}
    for name in ("env_steps_per_second", "collected_per_second", "gradient_samples_per_second"):
        if rate := getattr(point, name):
            row[name] = rate.median
    if target := point.time_to_target:
        row["seconds_to_target"] = target.seconds
        row["samples_to_target"] = target.samples
        row["seeds_missed"] = len(target.missed_seeds)
    return row


def _rate(estimate: Estimate) -> Row:
    return {"samples_per_second": estimate.median, "low": estimate.low, "high": estimate.high}


VIEW: View[SweepResult] = run_view(
    tables=lambda result: [table(result) for table in _TABLES],
    answer=answer,
    failures=_failures,
    page=_page,
    columns=POINT_COLUMNS,
    rows=_rows,
    has_answer_format=True,
    next_command=next_command,
)
