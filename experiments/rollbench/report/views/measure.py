"""The view of a `measure` result, which describes a user's own training script."""

from statistics import fmean, median

from rollbench.analysis.recommendation import compares_actor_counts, measured, rate, smallest_enough
from rollbench.analysis.trainer_verdicts import by_variant, outside_share
from rollbench.report.charts import throughput_svg
from rollbench.report.view import (
    Page,
    Row,
    TextTable,
    View,
)
from rollbench.report.views.run import heading, run_view
from rollbench.report.views.sweep_answer import noise_doubt
from rollbench.results.figures import (
    ABSENT,
    configuration,
    figure,
    fixed,
    interval,
    size,
    times,
    varied,
    with_interval,
)
from rollbench.results.measure import CommandRun, MeasuredPoint, MeasureResult, SeenEnv
from rollbench.results.sweep import Point

COLLECTED = "Rates are env steps collected: what was trained on cannot be seen from outside."
_LATER_COLUMNS = ("evaluation_share", "saw_updates", "envs_seen")
"""The CSV columns that go last, so that scripts which read the others by position keep working."""


def _rated(result: MeasureResult) -> list[MeasuredPoint]:
    return [point for point in result.points if measured([point])]


def _name(point: Point) -> str:
    return varied(f"{point.actors:,}", point)


def _tables(result: MeasureResult) -> list[TextTable]:
    scales = compares_actor_counts(result.points)
    rates = [
        [
            *(_name(point), figure(rate(point).median), interval(rate(point))),
            times(point.speedup) if point.speedup and scales else ABSENT,
            point.bottleneck or ABSENT,
        ]
        for point in _rated(result)
    ]
    headings = ["actors", "steps/s", "95% interval", "speed-up", "bottleneck"]
    costs = ["actors", "envs", "step", "reset", "outside", "paused", "cores", "memory", "GPU"]
    note = (
        "Step, reset and outside show where a thread that steps envs spends its time: in step(), "
        "in reset(), or outside the env. Paused is the time in which no training env was stepping."
    )
    return [
        TextTable("Env steps collected", headings, rates, text_columns=frozenset({0, 4})),
        TextTable("Time and resources", costs, list(map(_costs, _rated(result))), [note]),
        *filter(lambda table: table.rows, [_envs_table(result)]),
    ]


def _envs_table(result: MeasureResult) -> TextTable:
    rows = [
        [
            _name(point),
            env.name if env.name == env.env_class else f"{env.name} in {env.env_class}",
            *(f"{env.copies:,}" if env.copies else ABSENT, str(env.process), f"{env.steps:,}"),
            _in_rate(env),
        ]
        for point in result.points
        for env in point.envs_seen
    ]
    headings = ["actors", "env", "copies", "process", "steps", "in the rate"]
    note = "Steps are counted in each point's latest run, from when the env was first seen."
    return TextTable(
        "Envs seen", headings, rows, [note], text_columns=frozenset({0, 1, 5}), ragged=True
    )


def _in_rate(env: SeenEnv) -> str:
    if env.in_rate:
        return "yes"
    return "no" if env.role in ("training", "other") else f"no: {env.role}"


def _costs(point: MeasuredPoint) -> list[str]:
    paused = fmean(each.paused_share for each in point.runs)
    shares = *point.time["actors"].values(), outside_share(point), paused
    return [
        *(_name(point), f"{point.runs[-1].envs:,}", *(f"{share:.0%}" for share in shares)),
        fixed(point.cores_used, ".1f"),
        size(round(median(each.memory_bytes for each in point.runs)) or None),
        fixed(point.gpu_utilization, ".0%"),
    ]


def _answer(result: MeasureResult) -> list[str]:
    lines = [] if result.status == "complete" else [f"The run's status is {result.status}."]
    for points in by_variant(result):
        if not (rated := measured(points)):
            continue
        index = rated.index(smallest_enough(rated))
        chosen, beyond = rated[index], rated[index + 1 :]
        verb = "Use" if len(rated) > 1 else "At"
        lines.append(f"{verb} {configuration(chosen)}: {_steps(chosen)}.{noise_doubt(rated)}")
        lines += _evaluation(next(each for each in result.points if each is chosen))
        at_the_end = "That is the most actors measured. " if index else ""
        trend = "More actors were no faster. " if beyond else at_the_end
        limited = [*beyond, chosen][0]
        if verdict := limited.verdict:
            at = f"At {configuration(limited)}: " * bool(beyond)
            lines.append(f"{trend}{at}{verdict.evidence} {verdict.advice}")
    if len(by_variant(result)) > 1:
        lines.append("No variant is recommended over another, since a faster one may learn less.")
    if not _rated(result):
        return [*lines, "Nothing was measured."]
    if all(run.saw_updates is False for point in _rated(result) for run in point.runs):
        lines.append("No update by torch or Optax was seen, so the rate may not include learning.")
    return [*lines, *_beside(result), COLLECTED]


def _evaluation(point: MeasuredPoint) -> list[str]:
    seen = [env for run in point.runs for env in run.envs_seen if env.role == "evaluation"]
    if not (steps := sum(env.window_steps for env in seen)):
        return []
    per_second = steps / sum(run.seconds for run in point.runs)
    share = fmean(run.evaluation_share for run in point.runs)
    return [
        f"Evaluation took another {figure(per_second)} steps/s, which are not in the rate. "
        f"The training envs waited for evaluation for {share:.0%} of the time."
    ]


def _steps(point: Point) -> str:
    return with_interval(rate(point)).replace("samples/s", "env steps/s")


def _beside(result: MeasureResult) -> list[str]:
    """Return sentences that compare the script with the sweep given to `--beside`, if any."""
    if not (sweep := result.beside):
        return []
    best = max(measured(sweep.points), key=lambda point: rate(point).median)
    lines = [
        f"rollbench's own {heading(sweep)} trained on {with_interval(rate(best))} at its best, "
        f"with {configuration(best)}. The work may differ: the network, the batch, the updates for "
        "each sample, and what counts as a step."
    ]
    if sweep.machine.hardware() != result.machine.hardware():
        lines.append("That sweep ran on another kind of machine.")
    return lines


def _rows(result: MeasureResult) -> list[Row]:
    rows: list[Row] = []
    for point in result.points:
        common: Row = {"actors": point.actors, "variant": point.variant, "status": point.status}
        row = {"kind": "point", **common, "bottleneck": point.bottleneck, "error": point.error}
        if each := point.samples_per_second:
            row |= {"collected_per_second": each.median, "low": each.low, "high": each.high}
        rows.append(row)
        for run in point.runs:
            figures = dict(run) | {"collected_per_second": run.steps / run.seconds}
            figures["envs_seen"] = "; ".join(map(_env_text, run.envs_seen))
            rows.append({"kind": "run", **common, **figures, "doubts": "; ".join(run.doubts)})
    return rows


def _env_text(env: SeenEnv) -> str:
    return (
        f"{env.copies} of {env.name} in {env.env_class}, process {env.process}, "
        f"{env.steps} steps, {env.role}"
    )


def _page(result: MeasureResult) -> Page:
    values = {"throughput_chart": throughput_svg(result), "sections": _tables(result)}
    return Page("measure.html.jinja", values)


VIEW: View[MeasureResult] = run_view(
    tables=_tables,
    answer=_answer,
    failures=lambda result: [(configuration(point), point.error) for point in result.points],
    page=_page,
    columns=(
        *("kind", "actors", "variant", "status", "collected_per_second", "low", "high"),
        "bottleneck",
        *(name for name in CommandRun.model_fields if name not in _LATER_COLUMNS),
        *("error", *_LATER_COLUMNS),
    ),
    rows=_rows,
    has_answer_format=True,
)
