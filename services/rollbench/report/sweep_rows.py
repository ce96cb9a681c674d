"""A sweep as CSV rows: its baselines, points and forecasts."""

from dataclasses import asdict, fields

from rollbench.core.ledger import Ledger
from rollbench.report.answer import recommended_point
from rollbench.report.view import Row
from rollbench.results.common import Estimate
from rollbench.results.sweep import Point, SweepResult

_POINT_FIELDS = (
    *("policy_lag", "samples_per_insert", "cores_used", "gpu_utilization"),
    *("speedup", "efficiency", "bottleneck"),
)
_EVEN_IF_FAILED = (
    *("actors", "envs_per_actor", "status", "oversubscribed", "rollout_length"),
    *("restarts", "recovery_seconds", "unsent_samples", "error"),
)
_EPISODE_FIELDS = ("episodes", "episode_length", "reset_share", "steps_per_env", "correction")
_COPY_FIELDS = ("step_median", "step_p99", "step_slowest", "straggling")
SWEEP_COLUMNS = (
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
)


def sweep_rows(result: SweepResult) -> list[Row]:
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


def _point_row(point: Point) -> Row:
    row: Row = {name: getattr(point, name) for name in _EVEN_IF_FAILED}
    row["actor_hosts"] = " ".join(point.hosts.get("actors", []))
    row["learner_host"] = " ".join(point.hosts.get("learner", []))
    if point.status == "failed" or point.samples_per_second is None:
        return row
    row |= _rate(point.samples_per_second) | asdict(point.ledger)
    row |= {name: getattr(point, name) for name in (*_POINT_FIELDS, *_EPISODE_FIELDS)}
    row["repeats"] = len(point.samples_per_second.values)
    if point.copies:
        row |= {name: getattr(point.copies, name) for name in _COPY_FIELDS}
    if point.env_steps_per_second:
        row["env_steps_per_second"] = point.env_steps_per_second.median
    if point.collected_per_second:
        row["collected_per_second"] = point.collected_per_second.median
    if point.gradient_samples_per_second:
        row["gradient_samples_per_second"] = point.gradient_samples_per_second.median
    if target := point.time_to_target:
        row["seconds_to_target"] = target.seconds
        row["samples_to_target"] = target.samples
        row["seeds_missed"] = len(target.missed_seeds)
    return row


def _rate(estimate: Estimate) -> Row:
    return {"samples_per_second": estimate.median, "low": estimate.low, "high": estimate.high}
