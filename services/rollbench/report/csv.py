"""A result as CSV, unrounded: a row per point, evaluation, case or function."""

import csv
import io
from dataclasses import asdict, fields

from rollbench.core.ledger import Ledger
from rollbench.core.measurements import Evaluation
from rollbench.report.answer import recommended_point
from rollbench.report.text import spreadsheet_cell
from rollbench.results.common import Estimate
from rollbench.results.micro import Case, Facts, MicroResult, Spread
from rollbench.results.profile import Function, ProfileResult
from rollbench.results.store import Stored
from rollbench.results.sweep import Point, SweepResult
from rollbench.results.training import TrainResult

_Row = dict[str, object]

_RUN_COLUMNS = ("env", "algo", "label")
_POINT_FIELDS = (
    *("policy_lag", "samples_per_insert", "cores_used", "gpu_utilization"),
    *("speedup", "efficiency", "bottleneck"),
)
_EPISODE_FIELDS = ("episodes", "episode_length", "reset_share", "steps_per_env", "correction")
_SWEEP_COLUMNS = (
    *("kind", "actors", "envs_per_actor", "status", "recommended", "oversubscribed", "repeats"),
    *("samples_per_second", "low", "high", "collected_per_second", "gradient_samples_per_second"),
    *_POINT_FIELDS,
    "rollout_length",
    *(field.name for field in fields(Ledger)),
    *("seconds_to_target", "samples_to_target", "seeds_missed"),
    *("restarts", "recovery_seconds", "unsent_samples", "actor_hosts", "learner_host", "error"),
    *_EPISODE_FIELDS,
)
_TRAIN_COLUMNS = ("kind", *(field.name for field in fields(Evaluation)))
_CASE_COLUMNS = (
    *("kind", "suite", "case", "status", "unit", "repeats", "per_second", "low", "high"),
    *(f"{name}_seconds" for name in Spread.model_fields),
    *("setup_seconds", *Facts.model_fields, "stage", "share", "error"),
)
_PROFILE_COLUMNS = (*_CASE_COLUMNS, "role", *Function.model_fields)


def render(result: Stored) -> str:
    """An absent figure is an empty cell, never a zero."""
    if isinstance(result, SweepResult):
        columns, rows = list(_SWEEP_COLUMNS), _sweep_rows(result)
    elif isinstance(result, MicroResult):
        columns, rows = list(_CASE_COLUMNS), _case_rows(result.cases)
    elif isinstance(result, ProfileResult):
        columns, rows = list(_PROFILE_COLUMNS), _profile_rows(result)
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
        "restarts": point.restarts,
        "recovery_seconds": point.recovery_seconds,
        "unsent_samples": point.unsent_samples,
        "actor_hosts": " ".join(point.hosts.get("actors", [])),
        "learner_host": " ".join(point.hosts.get("learner", [])),
        "error": point.error,
    }
    if point.status == "failed" or point.samples_per_second is None:
        return row
    row |= _rate(point.samples_per_second) | asdict(point.ledger)
    row |= {name: getattr(point, name) for name in (*_POINT_FIELDS, *_EPISODE_FIELDS)}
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


def _case_rows(cases: list[Case]) -> list[_Row]:
    rows: list[_Row] = []
    for case in cases:
        names: _Row = {"suite": case.suite, "case": case.name}
        row = names | {"kind": "case", "status": case.status, "unit": case.unit}
        row |= {"setup_seconds": case.setup_seconds, "error": case.error}
        if rate := case.per_second:
            row |= {"per_second": rate.median, "low": rate.low, "high": rate.high}
            row |= {"repeats": len(rate.values), **dict(case.facts)}
            row |= {f"{name}_seconds": value for name, value in case.call_seconds or ()}
        rows.append(row)
        rows += [names | {"kind": "stage", "stage": s, "share": x} for s, x in case.parts.items()]
    return rows


def _profile_rows(result: ProfileResult) -> list[_Row]:
    rows = [row for row in _case_rows(result.cases) if row["kind"] == "case"]
    for role, shares in result.time.items():
        rows += [{"kind": "stage", "role": role, "stage": s, "share": x} for s, x in shares.items()]
    for each in result.roles:
        for function in each.functions:
            share = function.own_seconds / each.seconds
            rows.append({"kind": "function", "role": each.role, "share": share, **dict(function)})
    return rows
