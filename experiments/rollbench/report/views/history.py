"""The view of a history, which shows how each workload's rate changed from run to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rollbench.analysis.compare.change_points import LASTING, LEAST_STEP
from rollbench.analysis.compare.history import History, HistoryEntry, Series
from rollbench.report.view import (
    Page,
    Paragraph,
    Row,
    Sheet,
    StyledLine,
    TextTable,
    View,
    warning_lines,
)
from rollbench.results.figures import ABSENT, counted, figure, interval

LinkTo = Callable[[Path], str | None]
"""A function from a run's folder to the URL of its report, or to None if it has no report."""

LATEST = 20
"""A terminal shows this many of a series' latest runs, and earlier ones where the rate changed."""

_COLUMNS = (
    *("workload", "point", "variant", "started_at", "commit", "label", "status"),
    *("unit", "per_second", "low", "high", "step", "run"),
)


@dataclass(frozen=True)
class _Mark:
    """The position of one run in a chart, in per cent of the chart's width and height."""

    x: float
    y: float
    low: float
    high: float


def _answer(history: History) -> list[str]:
    if all(len(series.entries) < 2 * LASTING for series in history.series):
        return [f"No series has the {2 * LASTING} runs that are needed to detect a change in rate."]
    found = [(entry, series) for series in history.series for entry in series.entries if entry.step]
    found.sort(key=lambda each: each[0].run.started_at, reverse=True)
    return [
        f"{series.title}: {_step(entry)} from {_date(entry)}"
        + (f", at commit {commit}." if (commit := entry.run.machine.commit) else ".")
        for entry, series in found
    ] or [f"No rate has changed by {LEAST_STEP:.0%} or more for {LASTING} runs or more."]


def _tables(history: History) -> list[TextTable]:
    found = []
    for series in history.series:
        older, latest = series.entries[:-LATEST], series.entries[-LATEST:]
        shown = [entry for entry in older if entry.step] + latest
        left_out = len(series.entries) - len(shown)
        note = f"--csv and --html also have {counted(left_out, 'earlier run')}."
        rows = list(map(_cells, shown))
        notes, words = [note] if left_out else [], frozenset({0, 1, 4, 5})
        found.append(TextTable(series.title, _headings(series), rows, notes, words, ragged=True))
    return found


def _paragraphs(history: History) -> list[Paragraph]:
    return [
        warning_lines(history.warnings),
        [StyledLine(line, "strong") for line in _answer(history)],
    ]


def _sheet(history: History) -> Sheet:
    return Sheet(_COLUMNS, [_row(s, entry) for s in history.series for entry in s.entries])


def _page(history: History, link: LinkTo = lambda folder: None, queue: object = None) -> Page:
    """Build the page. The service passes `queue`: pairs of a submitted run and its report's URL."""
    folders = {entry.folder for series in history.series for entry in series.entries}
    values = {
        "answer": _answer(history),
        "warnings": history.warnings,
        "series": list(map(_section, history.series)),
        "links": {folder: link(folder) for folder in folders},
        "queue": queue,
    }
    return Page("history.html.jinja", values)


def _section(series: Series) -> dict[str, object]:
    top = 1.15 * max((entry.rate.median for entry in series.entries if entry.rate), default=0)
    marks = _marks(series.entries, top)
    return {
        "title": series.title,
        "headings": _headings(series),
        "rows": list(zip(series.entries, map(_cells, series.entries), marks, strict=True)),
        "top": top and figure(top),
    }


def _marks(entries: Sequence[HistoryEntry], top: float) -> list[_Mark | None]:
    """Place the runs evenly along the chart, on a rate axis from 0 to `top`.

    An interval that reaches above `top` is cut off.
    """
    marks: list[_Mark | None] = []
    for index, entry in enumerate(entries):
        if rate := entry.rate:
            values = rate.median, rate.low or rate.median, rate.high or rate.median
            heights = (round(100 * max(0, 1 - value / top), 2) for value in values)
            marks.append(_Mark(round(100 * (index + 0.5) / len(entries), 2), *heights))
        else:
            marks.append(None)
    return marks


def _headings(series: Series) -> list[str]:
    return ["date (UTC)", "commit", f"{series.unit}/s", "95% interval", "note", "run"]


def _cells(entry: HistoryEntry) -> list[str]:
    label, status = entry.run.config.get("label"), entry.status
    notes = [_step(entry), "" if status == "complete" else status]
    return [
        _date(entry),
        entry.run.machine.commit or ABSENT,
        figure(entry.rate.median if entry.rate else None),
        interval(entry.rate),
        ", ".join(filter(None, notes)),
        f"{entry.folder}: {label}" if label else str(entry.folder),
    ]


def _date(entry: HistoryEntry) -> str:
    return f"{entry.run.started_at:%Y-%m-%d %H:%M}"


def _step(entry: HistoryEntry) -> str:
    if entry.step is None:
        return ""
    return f"{abs(1 - entry.step):.0%} {'slower' if entry.step < 1 else 'faster'}"


def _row(series: Series, entry: HistoryEntry) -> Row:
    run, rate = entry.run, entry.rate
    values = (
        *(series.workload, series.point, series.variant, run.started_at.isoformat()),
        *(run.machine.commit, str(run.config.get("label", "")), entry.status, series.unit),
        *((rate.median, rate.low, rate.high) if rate else (None, None, None)),
        *(entry.step, str(entry.folder)),
    )
    return dict(zip(_COLUMNS, values, strict=True))


VIEW = View[History](
    title=lambda history: f"History of {counted(history.runs, 'run')}",
    tables=_tables,
    paragraphs=_paragraphs,
    html=_page,
    csv=_sheet,
)
