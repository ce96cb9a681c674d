"""The view of a `tune` result: the candidates, the finalists and the best settings."""

from rollbench.analysis.compare.time_to_target import learns_slower
from rollbench.analysis.recommendation import measured, median
from rollbench.report.text import printable
from rollbench.report.view import Page, Row, TextTable, View
from rollbench.report.views.run import ledger_table, run_view, tables_page
from rollbench.report.views.sweep import POINT_COLUMNS, point_row
from rollbench.report.views.sweep_answer import forecast_lines
from rollbench.report.views.sweep_tables import POINT_HEADING, short_name, time_to_target
from rollbench.results.figures import (
    ABSENT,
    configuration,
    counted,
    figure,
    fixed,
    interval,
    times,
    typed,
    with_interval,
)
from rollbench.results.sweep import Point
from rollbench.results.tune import BEST_FILE, Best, TuneResult


def _tables(result: TuneResult) -> list[TextTable]:
    rated = sorted(measured(result.points), key=median, reverse=True)
    trials = rated + [point for point in result.points if not measured([point])]
    search = _table(
        "Search",
        trials,
        "These windows are short, so the best rate here is partly luck.",
        {
            "windows": [str(len(point.repeats)) for point in trials],
            "bottleneck": [(point.bottleneck or ABSENT).replace("_", " ") for point in trials],
        },
    )
    final = _table(
        "Final",
        result.finalists,
        "The finalists were measured again, taking turns in fresh windows.",
        {
            "95% interval": [interval(point.samples_per_second) for point in result.finalists],
            "lag": [fixed(point.policy_lag, ".1f") for point in result.finalists],
            "is": [_why_finalist(result, point) for point in result.finalists],
        },
    )
    ledgers = {short_name(point): point.ledger for point in result.finalists}
    trained = time_to_target(result.model_copy(update={"points": result.finalists}))
    return [search, final, ledger_table(POINT_HEADING, ledgers), trained]


def _table(title: str, points: list[Point], note: str, columns: dict[str, list[str]]) -> TextTable:
    rows = [
        [
            f"{point.actors} × {point.envs_per_actor}",
            figure(median(point)) if measured([point]) else point.status,
            *cells,
            ", ".join(_override(name, value) for name, value in point.overrides.items()),
        ]
        for point, *cells in zip(points, *columns.values(), strict=True)
    ]
    headings = [POINT_HEADING, "samples/s", *columns, "with"]
    words = frozenset({0, len(headings) - 2, len(headings) - 1})
    return TextTable(title, headings, rows, [note], text_columns=words, ragged=True)


def _override(name: str, value: object) -> str:
    """Name one setting of a candidate. A word such as "threads" needs no name before it."""
    return value if isinstance(value, str) and name != "inference" else f"{name}={value}"


def _why_finalist(result: TuneResult, point: Point) -> str:
    """Say why a point is a finalist: it is the best, the defaults, the runner-up or best on Ray."""
    roles = {"best": result.best, "defaults": result.defaults}
    other = "runner-up" if result.finalists.index(point) < 2 else "best on Ray"
    return ", ".join(n for n, e in roles.items() if e and e.key == point.key) or other


def answer(result: TuneResult) -> list[str]:
    best, point = result.best, result.finalist(result.best)
    unfinished = [f"The search's status is {result.status}; --resume continues it."]
    if best is None or point is None:
        return unfinished if result.status != "failed" else ["No setting was found."]
    searched = {n: v for n, v in best.settings.items() if result.config.get(n) is None}
    sizes = {"actors": best.actors, "envs_per_actor": best.envs_per_actor}
    named = {*best.overrides, "learner_threads"}
    if any("inference" in each.overrides for each in result.points):
        named.add("inference")  # without the flag, auto might choose the mode that lost
    chosen = sizes | {n: v for n, v in searched.items() if n in named}
    lines = [
        f"Use {typed(chosen)}: {with_interval(best.samples_per_second)}.",
        _gain(result, best),
        point.verdict.evidence if point.verdict else "",
        _learning(result, point),
        f"The search tried {counted(len(result.points), 'candidate')} in "
        f"{figure(result.seconds)} s. To use these settings, pass --config {BEST_FILE} to "
        "`rollbench train` or `rollbench sweep`.",
        *forecast_lines(result),
        *unfinished * (result.status != "complete"),
    ]
    return [printable(line) for line in lines if line]


def _gain(result: TuneResult, best: Best) -> str:
    """Say how much faster the best candidate is than the default settings."""
    usual, name = result.finalist(result.defaults), configuration(result.defaults)
    if best.key == result.defaults.key:
        return "Those are the defaults: nothing that was tried did clearly better."
    if usual is None or usual.status == "failed":
        return f"The defaults, {name}, did not work."
    if result.gain is None:
        return f"The defaults, {name}, have too few windows to compare with."
    gain = result.gain
    text = f"That is {times(gain.ratio)} ({gain.low:.2f} to {gain.high:.2f}) the defaults, {name}."
    return text + " The difference may be noise." * (gain.low <= 1 <= gain.high)


def _learning(result: TuneResult, best: Point) -> str:
    """Say how soon the best candidate reached `--target-return`, compared with the others."""
    usual, ours = result.finalist(result.defaults), best.time_to_target
    if ours is None:
        return ""
    for other in result.finalists:
        if learns_slower(other, best):
            return f"{configuration(other)} reached the target later, so it is not recommended."
    if ours.seconds is None:
        return "Most seeds did not reach the target, so learning is unchecked: raise --max-steps."
    text = f"These settings reached the target in {figure(ours.seconds)} s"
    if usual is best or usual is None or usual.time_to_target is None:
        return f"{text}."
    if (theirs := usual.time_to_target.seconds) is None:
        return f"{text}, and the defaults mostly did not reach it."
    chance = " Their seeds' times overlap, so that may be chance." * (ours.seconds > theirs)
    return f"{text}, and the defaults in {figure(theirs)} s.{chance}"


def _failures(result: TuneResult) -> list[tuple[str, str | None]]:
    return [(configuration(point), point.error) for point in result.points + result.finalists]


def _page(result: TuneResult) -> Page:
    search, final, *rest = _tables(result)
    return tables_page([final, search, *rest])


def _rows(result: TuneResult) -> list[Row]:
    best = result.finalist(result.best)
    return [
        {"kind": kind, "recommended": point is best, **point_row(point)}
        for kind, points in (("trial", result.points), ("finalist", result.finalists))
        for point in points
    ]


VIEW: View[TuneResult] = run_view(
    tables=_tables,
    answer=answer,
    failures=_failures,
    page=_page,
    columns=POINT_COLUMNS,
    rows=_rows,
    has_answer_format=True,
    title="Tuning {}",
)
