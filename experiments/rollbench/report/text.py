"""Escapes a user's text, such as env names and errors, so that no output treats it as markup."""

import re
from collections.abc import Container

# Control characters, line separators, direction overrides, surrogates, and non-XML characters.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# Spreadsheets in East Asian locales also start a formula at the full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def printable(text: str) -> str:
    """Return the text on one line, with control characters written as visible escapes."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """Escape control characters but keep the line breaks, as a traceback needs."""
    return "\n".join(printable(line.expandtabs(4)) for line in text.rstrip().split("\n"))


def spreadsheet_cell(text: str) -> str:
    """Escape text for a CSV cell, so that a spreadsheet does not run it as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def markdown_code(text: str, *, in_table: bool = False) -> str:
    """Wrap text in a Markdown code span, in which no markup takes effect.

    Backslash escapes are not enough, because GitHub would still link URLs and @names.
    """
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
