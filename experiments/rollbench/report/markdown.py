"""A comparison as GitHub-flavoured Markdown, for a pull request."""

from collections.abc import Container

from rollbench.analysis.compare.comparison import Comparison
from rollbench.report import changes
from rollbench.report.text import markdown_block, markdown_code
from rollbench.report.view import TextTable


def render(comparison: Comparison) -> str:
    table = changes.table(comparison)
    varied = changes.has_variants(comparison)
    named = markdown_code if varied else str
    rows = [
        [
            markdown_code(name, in_table=True) if varied else name,
            *(f"**{cell}**" if cell in ("slower", "failed") else cell for cell in cells),
        ]
        for name, *cells in table.rows
    ]
    quoted = markdown_code if comparison.kind == "ab" else named  # its warnings may name the env
    paragraphs = [
        f"### {table.title}{changes.subject(comparison, markdown_code)}",
        f"**{changes.conclusion(comparison)}**",
        *changes.causes(comparison, markdown_code),
        _table(table.headings, rows, table.words),
        *map(named, table.notes),
        *map(_shifts, changes.shift_tables(comparison, markdown_code)),
        *(
            f"{named(name)} failed:\n\n{markdown_block(text)}"
            for name, text in changes.errors(comparison)
        ),
        "\n".join(f"- **Warning:** {quoted(warning)}" for warning in comparison.warnings),
        _differences(comparison),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _shifts(table: TextTable) -> str:
    rows = [[*figures, markdown_code(name, in_table=True)] for *figures, name in table.rows]
    return f"{table.title}:\n\n{_table(table.headings, rows, table.words)}"


def _differences(comparison: Comparison) -> str:
    rows = [
        [
            *(markdown_code(text, in_table=True) for text in (each.name, each.base, each.new)),
            "**yes**" if each.affects_speed else "no",
        ]
        for each in comparison.differences
    ]
    headings = ["differs", "BASE", "NEW", "can change the speed"]
    return _table(headings, rows, words=range(len(headings))) if rows else ""


def _table(headings: list[str], rows: list[list[str]], words: Container[int]) -> str:
    alignments = [":--" if column in words else "--:" for column in range(len(headings))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, alignments, *rows))
