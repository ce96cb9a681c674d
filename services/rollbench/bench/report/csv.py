"""A result as CSV, unrounded: a row per point of a sweep, or per evaluation of a training run."""

import csv
import io
from dataclasses import asdict, fields

from rollbench.bench.answer import recommended_point
from rollbench.bench.report.text import spreadsheet_cell
from rollbench.bench.result import Estimate, Point, SweepResult, TrainResult
from rollbench.core.ledger import Ledger
from rollbench.core.measurements import Evaluation

_Row = dict[str, object]

_RUN_COLUMNS = ("env", "algo", "label")
_POINT_FIELDS = (
    *("policy_lag", "samples_per_insert", "cores_used", "gpu_utilization"),
    *("speedup", "efficiency", "bottleneck"),
)
_SWEEP_COLUMNS = (
    *("kind", "actors", "envs_per_actor", "status", "recommended", "oversubscribed", "repeats"),
    *("samples_per_second", "low", "high", "collected_per_second", "gradient_samples_per_second"),
    *_POINT_FIELDS,
    "rollout_length",
    *(field.name for field in fields(Ledger)),
    *("seconds_to_target", "samples_to_target", "seeds_missed", "error"),
)
_TRAIN_COLUMNS = ("kind", *(field.name for field in fields(Evaluation)))


def render(result: SweepResult | TrainResult) -> str:
    """An absent figure is an empty cell, never a zero."""
    if isinstance(result, SweepResult):
        columns, rows = list(_SWEEP_COLUMNS), _sweep_rows(result)
    else:
        columns, rows = list(_TRAIN_COLUMNS), _train_rows(result)
    run: _Row = {name: str(result.config.get(name, "")) for name in _RUN_COLUMNS}
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_RUN_COLUMNS, *columns], lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in (run | row).items()} for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return spreadsheet_cell(value) if isinstance(value, str) else value


def _sweep_rows(result: SweepResult) -> list[_Row]:
    chosen = recommended_point(result)
    rows = [
        {"kind": kind, "recommended": point is chosen, **_point_row(point)}
        for kind, points in (("baseline", result.baselines), ("point", result.points))
        for point in points
    ]
    return rows + [
        {
            "kind": "forecast",
            "actors": each.actors,
            "envs_per_actor": each.envs_per_actor,
            "bottleneck": each.bottleneck,
            **_rate(each.samples_per_second),
        }
        for each in result.forecast
    ]


def _point_row(point: Point) -> _Row:
    row: _Row = {
        "actors": point.actors,
        "envs_per_actor": point.envs_per_actor,
        "status": point.status,
        "oversubscribed": point.oversubscribed,
        "rollout_length": point.rollout_length,
        "error": point.error,
    }
    if point.status == "failed" or point.samples_per_second is None:
        return row
    row |= _rate(point.samples_per_second) | asdict(point.ledger)
    row |= {name: getattr(point, name) for name in _POINT_FIELDS}
    row["repeats"] = len(point.samples_per_second.values)
    if point.collected_per_second:
        row["collected_per_second"] = point.collected_per_second.median
    if point.gradient_samples_per_second:
        row["gradient_samples_per_second"] = point.gradient_samples_per_second.median
    if target := point.time_to_target:
        row["seconds_to_target"] = target.seconds
        row["samples_to_target"] = target.samples
        row["seeds_missed"] = len(target.missed_seeds)
    return row


def _rate(estimate: Estimate) -> _Row:
    return {"samples_per_second": estimate.median, "low": estimate.low, "high": estimate.high}


def _train_rows(result: TrainResult) -> list[_Row]:
    curve = result.training.curve if result.training else []
    rows: list[_Row] = [{"kind": "curve", **asdict(evaluation)} for evaluation in curve]
    if result.evaluation:
        rows.append({"kind": "final", **asdict(result.evaluation)})
    return rows
