"""Keeping users' text (env names, labels, errors) from acting as anything but text."""

import re
from collections.abc import Container

# Control characters, line separators, direction overrides, surrogates, and what XML forbids.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# Spreadsheets in East Asian locales also start a formula at the full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def printable(text: str) -> str:
    """One line, with anything that a terminal would obey spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """Like `printable`, but keeping line breaks, for tracebacks."""
    return "\n".join(printable(line.expandtabs(4)) for line in text.rstrip().split("\n"))


def spreadsheet_cell(text: str) -> str:
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def markdown_code(text: str, *, in_table: bool = False) -> str:
    """A code span. Backslash escapes would not do: GitHub still links URLs and @names in them."""
    text = printable(text)
    if not text.strip():
        return ""
    if in_table:
        text = text.replace("|", r"\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def markdown_block(text: str) -> str:
    fence = "`" * (1 + max(map(len, ["``", *re.findall("`+", text)])))
    return f"{fence}text\n{printable_lines(text)}\n{fence}"


def markdown_table(headings: list[str], rows: list[list[str]], text_columns: Container[int]) -> str:
    alignments = [":--" if column in text_columns else "--:" for column in range(len(headings))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, alignments, *rows))
