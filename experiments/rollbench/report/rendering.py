"""A result or a comparison as text, in any of the formats."""

import io

from rich.console import Console

from rollbench.analysis.compare.comparison import Comparison
from rollbench.analysis.compare.history import History
from rollbench.analysis.compare.paired import as_comparison
from rollbench.core.errors import BadInput
from rollbench.report import csv, html, markdown, plan_view, terminal
from rollbench.report.kinds import VIEWS
from rollbench.results import store
from rollbench.results.ab import AbResult
from rollbench.results.hiding import without_secrets
from rollbench.results.plan import Plan
from rollbench.results.sweep import SweepResult


def render(result: store.Stored | Comparison | Plan, format: str = "table") -> str:
    """Anything can be a `table` or `json`.

    A result can also be `csv` or `html`, a plan `html`, a sweep or a search its `answer`, and a
    comparison or an ab result `markdown`.
    """
    result = without_secrets(result)
    if format == "json":
        return store.to_json(result)
    if format == "table":
        return as_table(result)
    if format == "markdown" and isinstance(result, AbResult):
        result = as_comparison(result)
    if isinstance(result, Comparison):
        if format == "markdown":
            return markdown.render(result)
    elif isinstance(result, Plan):
        if format == "html":
            return html.fill("plan.html.jinja", **plan_view.page(result))
    elif format in ("csv", "html"):
        return csv.render(result) if format == "csv" else html.render(result)
    elif format == "answer" and isinstance(result, SweepResult):
        return "\n".join(VIEWS[result.kind].answer(result)) + "\n"
    raise BadInput(f"a {type(result).__name__} cannot be rendered as {format!r}")


def as_table(subject: store.Stored | Comparison | History | Plan) -> str:
    text = io.StringIO()
    Console(file=text, width=80, color_system=None).print(terminal.render(subject))
    return text.getvalue()
