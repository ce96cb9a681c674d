"""The interface between the kinds of result and the output formats.

A `View` says what the reports of one kind of result contain. The modules in `formats/` lay that
content out, and know nothing about any particular kind.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

Row = dict[str, object]
Subject = TypeVar("Subject")
Tone = Literal["plain", "strong", "faint", "warning", "error", "command"]


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are plain text. The first column names each row."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    """Sentences that are printed below the table."""
    text_columns: frozenset[int] = frozenset({0})
    """The indices of the columns that align left. The others hold numbers, and align right."""
    highlighted_row: int | None = None
    ragged: bool = False
    """Whether the last column is free text that may be wider than the terminal."""

    def add_column(self, heading: str, cells: Iterable[str]) -> None:
        self.headings.append(heading)
        for row, cell in zip(self.rows, cells, strict=True):
            row.append(cell)


@dataclass(frozen=True)
class StyledLine:
    """One line of terminal output, with the tone that decides its colour and weight."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Message:
    """A labelled message that may span several lines, such as "Error:" and a traceback."""

    label: str
    text: str
    tone: Tone = "error"
    """The tone of the label. The text itself is plain."""


Paragraph = Sequence[StyledLine | Message]


@dataclass(frozen=True)
class Page:
    """An HTML page: the name of a file in `templates/`, and the values to fill it with."""

    template: str
    values: dict[str, Any]


@dataclass(frozen=True)
class Sheet:
    """The contents of a CSV file. A row may omit columns, whose cells are then empty."""

    columns: Sequence[str]
    rows: list[Row]


@dataclass(frozen=True)
class View(Generic[Subject]):
    """The functions that produce the reports of one kind of result.

    Every kind can be shown in a terminal, as its title, its tables and then its paragraphs. Each
    other field is None if the kind does not have that format.
    """

    title: Callable[[Subject], str]
    tables: Callable[[Subject], list[TextTable]]
    paragraphs: Callable[[Subject], list[Paragraph]]
    """The text after the tables. The answer comes last, so that it stays on the screen."""
    html: Callable[..., Page] | None = None
    """A function of the subject and of any keyword options that this kind's page takes."""
    csv: Callable[[Subject], Sheet] | None = None
    markdown: Callable[[Subject], list[str]] | None = None
    """A function that returns the Markdown paragraphs, with the user's text already quoted."""
    answer: Callable[[Subject], list[str]] | None = None
    """A function that returns the closing sentences alone, for the `answer` format."""


def error_lines(errors: Iterable[tuple[str, str]]) -> Paragraph:
    """Make a paragraph from pairs of what failed and its error message."""
    return [Message(f"{name} failed", message) for name, message in errors]


def warning_lines(warnings: Iterable[str]) -> Paragraph:
    return [StyledLine(f"Warning: {warning}", "warning") for warning in warnings]


def answer_lines(answer: Iterable[str]) -> Paragraph:
    """Make a paragraph from an answer's sentences, with the first one emphasised."""
    return [StyledLine(line, "plain" if index else "strong") for index, line in enumerate(answer)]


def next_step(command: str | None) -> Paragraph:
    """Make the line that gives a command to try next. It is not wrapped, so it can be copied."""
    return [StyledLine(f"Try next: {command}", "command")] if command else []
