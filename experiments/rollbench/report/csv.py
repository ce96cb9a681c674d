"""A result as CSV, unrounded: a row per point, evaluation, case or function."""

import csv
import io
from collections.abc import Sequence

from rollbench.report.kinds import VIEWS
from rollbench.report.text import spreadsheet_cell
from rollbench.report.view import Row
from rollbench.results.store import Stored

_RUN_COLUMNS = ("env", "algo", "label")


def render(result: Stored) -> str:
    columns, rows = VIEWS[result.kind].columns, VIEWS[result.kind].rows(result)
    run: Row = {name: str(result.config.get(name, "")) for name in _RUN_COLUMNS}
    return write([*_RUN_COLUMNS, *columns], [run | row for row in rows])


def write(columns: Sequence[str], rows: list[Row]) -> str:
    """An absent figure is an empty cell, never a zero."""
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return spreadsheet_cell(value) if isinstance(value, str) else value
