"""Lays out a result as CSV, with unrounded figures."""

import csv
import io

from rollbench.report.kinds import refuse_format, view_of
from rollbench.report.text import spreadsheet_cell


def render(subject: object) -> str:
    """Return a result as CSV. A missing figure is an empty cell, never a zero."""
    build = view_of(subject).csv or refuse_format(subject, "csv")
    sheet = build(subject)
    text = io.StringIO()
    writer = csv.DictWriter(text, sheet.columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in sheet.rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return spreadsheet_cell(value) if isinstance(value, str) else value
