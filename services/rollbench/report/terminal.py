"""Results and comparisons for a terminal, or for a pipe."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from rollbench.analysis.comparison import Comparison
from rollbench.report import changes, check_tables, micro_tables, profile_tables, tables
from rollbench.report.answer import answer
from rollbench.report.text import printable, printable_lines
from rollbench.results.checkup import Checkup
from rollbench.results.micro import MicroResult
from rollbench.results.profile import ProfileResult
from rollbench.results.store import Stored
from rollbench.results.sweep import SweepResult

_CELL_STYLES = {"failed": "bold red", "slower": "bold red", "faster": "green"}


def render(result: Stored) -> RenderableType:
    """The tables, then errors and warnings, and last the answer, where the eye lands."""
    if isinstance(result, SweepResult):
        views = [tables.throughput, tables.work, tables.episodes, tables.ledger]
        views += [tables.restarts, tables.hosts, tables.time_to_target]
        shown = [view(result) for view in views]
        warnings, closing = result.warnings, answer(result)
    elif isinstance(result, MicroResult):
        shown, warnings = micro_tables.tables(result, brief=True), result.warnings
        closing = micro_tables.summary(result)
    elif isinstance(result, ProfileResult):
        shown, warnings = profile_tables.tables(result), result.warnings
        closing = profile_tables.summary(result)
    else:
        shown, warnings, closing = [tables.ledger(result)], [], tables.training_summary(result)
    return _paragraphs(
        [_line(tables.heading(result), "bold")],
        *([_Grid(table)] for table in shown if table.rows),
        [_error(name, message) for name, message in tables.errors(result)],
        [_line(f"Warning: {warning}", "yellow") for warning in warnings],
        [_line(line, "" if index else "bold") for index, line in enumerate(closing)],
    )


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


def render_comparison(comparison: Comparison) -> RenderableType:
    return _paragraphs(
        [_line(f"NEW against BASE{changes.subject(comparison, str)}", "bold")],
        [_Grid(changes.table(comparison))],
        [_error(name, message) for name, message in changes.errors(comparison)],
        [
            _line(
                f"{each.name}: {each.base or '(empty)'} → {each.new or '(empty)'}"
                + (" (can change the speed)" if each.affects_speed else "")
            )
            for each in comparison.differences
        ],
        [_line(f"Warning: {warning}", "yellow") for warning in comparison.warnings],
        [_line(changes.conclusion(comparison), "bold red" if comparison.regressed else "bold")],
    )


@dataclass(frozen=True)
class _Grid:
    """A table that never cuts a cell, which rich's own does when it runs out of width.

    It closes up its gaps first, and then moves the columns that are left to a second block.
    """

    table: tables.Table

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
