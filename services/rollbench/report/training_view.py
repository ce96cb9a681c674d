"""A training run as people read it."""

from dataclasses import asdict, fields
from typing import Any

from rollbench.core.measurements import Evaluation, Training
from rollbench.report import charts
from rollbench.report.view import Row, Table, View, ledger_table
from rollbench.results.figures import counted, figure
from rollbench.results.training import TrainResult


def _summary(result: TrainResult) -> list[str]:
    """The closing lines of a training run."""
    lines = []
    run = result.training
    if result.status != "complete":
        outcome = {"running": "has not finished", "interrupted": "was interrupted"}
        lines.append(
            f"Training {outcome.get(result.status, 'failed')}, after {result.samples:,} samples."
        )
    elif run is None:
        lines.append(f"Trained on {result.samples:,} samples.")
    if evaluation := result.evaluation or (run.evaluation if run else None):
        lines.append(
            f"Mean return {evaluation.mean_return:,.1f} ± {evaluation.std_return:,.1f} "
            f"over {counted(evaluation.episodes, 'episode')}.{_target(result)}"
        )
    if run:
        lines += _training_cost(run)
        lines += [f"Actor {fault.actor} was lost: {fault.summary}" for fault in run.faults]
    return lines


def _target(result: TrainResult) -> str:
    if result.training is None or result.training.reached_target is None:
        return ""
    wanted = result.config.get("target_return")
    target = f"The target of {wanted:,g}" if isinstance(wanted, int | float) else "The target"
    return f" {target} was {'reached' if result.training.reached_target else 'not reached'}."


def _training_cost(run: Training) -> list[str]:
    speed = f": {figure(run.samples / run.seconds)} samples/s" if run.seconds > 0 else ""
    return [
        f"Trained on {run.samples:,} samples in {figure(run.seconds)} s{speed}, "
        f"with {figure(run.evaluation_seconds)} s of evaluation included.",
        f"{counted(run.updates, 'update')} on {run.device.name or run.device.device}, at a policy "
        f"lag of {run.policy_lag:.1f} and {figure(run.samples_per_insert)} samples per insert.",
        *([f"The learner ran on the CPU: {why}."] if (why := run.device.cpu_reason) else []),
    ]


def _rows(result: TrainResult) -> list[Row]:
    curve = result.training.curve if result.training else []
    rows: list[Row] = [{"kind": "curve", **asdict(evaluation)} for evaluation in curve]
    if result.evaluation:
        rows.append({"kind": "final", **asdict(result.evaluation)})
    return rows


def _ledger(result: TrainResult) -> Table:
    return ledger_table("", {"samples": result.training.ledger} if result.training else {})


def _page(result: TrainResult) -> dict[str, Any]:
    series = {"evaluation": [result.training]} if result.training else {}
    return {"ledger": _ledger(result), "learning_chart": charts.learning_svg(series, result)}


VIEW = View[TrainResult](
    tables=lambda result: [_ledger(result)],
    answer=_summary,
    failures=lambda result: [],
    page=_page,
    columns=("kind", *(each.name for each in fields(Evaluation))),
    rows=_rows,
)
