"""Lays out a result as text for a terminal or a pipe."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from rollbench.report.kinds import view_of
from rollbench.report.text import printable, printable_lines
from rollbench.report.view import Message, StyledLine, TextTable, Tone

_CELL_STYLES = {"failed": "bold red", "slower": "bold red", "faster": "green"}
_TONE_STYLES: dict[Tone, str] = {
    "plain": "",
    "strong": "bold",
    "faint": "dim",
    "warning": "yellow",
    "error": "bold red",
    "command": "",
}


def render(subject: object) -> RenderableType:
    """Return a result's title, tables and closing paragraphs, for a rich console to print.

    The console must not crop, because a command may be wider than the terminal.
    """
    view = view_of(subject)
    return _paragraphs(
        [_line(view.title(subject), "bold")],
        *([_Grid(table)] for table in view.tables(subject)),
        *(list(map(_styled, paragraph)) for paragraph in view.paragraphs(subject)),
    )


def plain_text(subject: object) -> str:
    """Return the terminal output as a string, 80 columns wide and without colour."""
    text = io.StringIO()
    Console(file=text, width=80, color_system=None).print(render(subject), crop=False)
    return text.getvalue()


@dataclass(frozen=True)
class _Grid:
    """A table for the terminal that never truncates a cell, unlike rich's own table.

    If the table is too wide, the gaps between columns shrink first. The columns that still do not
    fit are printed in a further block below.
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
                line = Text(
                    style="dim" if row < 0 else "bold" if row == table.highlighted_row else ""
                )
                for column in columns:
                    pad = str.ljust if column in table.text_columns else str.rjust
                    line.append(pad(cells[column], widths[column]), _CELL_STYLES.get(cells[column]))
                    line.append(" " * gap)
                line.rstrip()
                if line:  # Skip the row of headings if they are all empty.
                    yield line
        for note in table.notes:
            yield _line(note, "dim")


def _blocks(widths: list[int], gap: int, limit: int) -> list[list[int]]:
    """Split the columns into blocks that fit `limit`. Every block repeats the first column."""
    blocks = [[0]]
    for column in range(1, len(widths)):
        used = sum(widths[index] + gap for index in blocks[-1])
        if used + widths[column] > limit and len(blocks[-1]) > 1:
            blocks.append([0])
        blocks[-1].append(column)
    return blocks


def _line(text: str, style: str = "") -> Text:
    """Wrap a string as `Text`, so that rich does not interpret markup or emoji codes in it."""
    return Text(printable(text), style)


def _styled(line: StyledLine | Message) -> Text:
    style = _TONE_STYLES[line.tone]
    if line.tone == "command":
        return Text(printable(line.text), no_wrap=True, overflow="ignore")
    if isinstance(line, StyledLine):
        return _line(line.text, style)
    return Text.assemble((f"{printable(line.label)}: ", style), printable_lines(line.text))


def _paragraphs(*paragraphs: Sequence[RenderableType]) -> Group:
    spaced = [part for paragraph in paragraphs if paragraph for part in (Text(), *paragraph)]
    return Group(*spaced[1:])
