"""Results and comparisons for a terminal, or for a pipe."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from rollbench.analysis.compare.comparison import Comparison
from rollbench.analysis.compare.history import History
from rollbench.report import changes, check_tables, history_view, plan_view
from rollbench.report.kinds import VIEWS
from rollbench.report.text import printable, printable_lines
from rollbench.report.view import TextTable, heading
from rollbench.results.checkup import Checkup
from rollbench.results.plan import Plan

_CELL_STYLES = {"failed": "bold red", "slower": "bold red", "faster": "green"}


@singledispatch
def render(result: Any) -> RenderableType:
    """The tables, then errors and warnings, and last the answer, where the eye lands."""
    view = VIEWS[result.kind]
    return _paragraphs(
        [_line(heading(result, view.title), "bold")],
        *([_Grid(table)] for table in view.tables(result) if table.rows),
        [_error(name, message) for name, message in view.errors(result)],
        [_line(f"Warning: {warning}", "yellow") for warning in result.warnings],
        [_line(line, "" if index else "bold") for index, line in enumerate(view.answer(result))],
    )


@render.register
def render_checkup(checkup: Checkup) -> RenderableType:
    """Without the command to try next, which must not be wrapped."""
    styles = {"error": "bold red", "warning": "yellow"}
    return _paragraphs(
        [_line(f"{checkup.env}, vectorized as {checkup.vectorization}", "bold")],
        *([_Grid(table)] for table in check_tables.tables(checkup)),
        [
            Text.assemble(
                (f"{each.severity.capitalize()}: ", styles[each.severity]),
                printable_lines(each.message),
            )
            for each in checkup.findings
        ],
        [_line(check_tables.machine(checkup))],
    )


@render.register
def render_comparison(comparison: Comparison) -> RenderableType:
    return _paragraphs(
        [_line(f"NEW against BASE{changes.subject(comparison, str)}", "bold")],
        [_Grid(changes.table(comparison))],
        *([_Grid(table)] for table in changes.shift_tables(comparison)),
        [_error(name, message) for name, message in changes.errors(comparison)],
        [
            _line(
                f"{each.name}: {each.base or '(empty)'} → {each.new or '(empty)'}"
                + (" (can change the speed)" if each.affects_speed else "")
            )
            for each in comparison.differences
        ],
        [_line(f"Warning: {warning}", "yellow") for warning in comparison.warnings],
        [
            _line(changes.conclusion(comparison), "bold red" if comparison.regressed else "bold"),
            *map(_line, changes.causes(comparison, str)),
        ],
    )


@render.register
def render_history(history: History) -> RenderableType:
    return _paragraphs(
        [_line(history_view.heading(history), "bold")],
        *([_Grid(table)] for table in history_view.tables(history)),
        [_line(f"Warning: {warning}", "yellow") for warning in history.warnings],
        [_line(line, "bold") for line in history_view.answer(history)],
    )


@render.register
def render_plan(plan: Plan) -> RenderableType:
    return _paragraphs(
        [_line(plan.title, "bold")],
        *([_Grid(table)] for table in plan_view.tables(plan)),
        [_line(" ".join(plan.assumptions), "dim")],
        [_line(f"Warning: {warning}", "yellow") for warning in plan.warnings],
        [_line(line, "" if index else "bold") for index, line in enumerate(plan.answer)],
    )


@dataclass(frozen=True)
class _Grid:
    """A table that never cuts a cell, which rich's own does when it runs out of width.

    It closes up its gaps first, and then moves the columns that are left to a second block.
    """

    table: TextTable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        table = self.table
        lines = [list(map(printable, cells)) for cells in (table.headings, *table.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        if table.ragged:
            widths[-1] = 0
        gap = 2 if sum(widths) + 2 * (len(widths) - 1) <= options.max_width else 1
        yield _line(table.title, "bold")
        for columns in _blocks(widths, gap, options.max_width):
            for row, cells in enumerate(lines, start=-1):
                line = Text(style="dim" if row < 0 else "bold" if row == table.emphasis else "")
                for column in columns:
                    pad = str.ljust if column in table.words else str.rjust
                    line.append(pad(cells[column], widths[column]), _CELL_STYLES.get(cells[column]))
                    line.append(" " * gap)
                line.rstrip()
                if line:  # a table may have no headings
                    yield line
        for note in table.notes:
            yield _line(note, "dim")


def _blocks(widths: list[int], gap: int, limit: int) -> list[list[int]]:
    """Column indices in runs that fit `limit`, each led by the column that names the rows."""
    blocks = [[0]]
    for column in range(1, len(widths)):
        used = sum(widths[index] + gap for index in blocks[-1])
        if used + widths[column] > limit and len(blocks[-1]) > 1:
            blocks.append([0])
        blocks[-1].append(column)
    return blocks


def _line(text: str, style: str = "") -> Text:
    """As `Text`, since rich would read markup and emoji codes in a `str`."""
    return Text(printable(text), style)


def _error(name: str, message: str) -> Text:
    return Text.assemble((f"{printable(name)} failed: ", "bold red"), printable_lines(message))


def _paragraphs(*paragraphs: Sequence[RenderableType]) -> Group:
    spaced = [part for paragraph in paragraphs if paragraph for part in (Text(), *paragraph)]
    return Group(*spaced[1:])
