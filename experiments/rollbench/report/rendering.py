"""Renders any kind of result as text, in the format that the caller names."""

from collections.abc import Callable

from pydantic import BaseModel

from rollbench.report.formats import csv, html, markdown, terminal
from rollbench.report.kinds import refuse_format, view_of
from rollbench.results import store
from rollbench.results.hiding import without_secrets


def render(result: object, format: str = "table") -> str:
    """Return a result, a comparison or a plan as text, with any secrets hidden.

    All of them have the formats `table` and `json`. The result of a run also has `csv` and `html`,
    and a plan has `html`. A sweep or a search has `answer`, which is only its closing sentences.
    A comparison or a result of `ab` has `markdown`. Any other combination raises `BadInput`.
    """
    if format not in _FORMATS:
        refuse_format(result, format)
    return _FORMATS[format](without_secrets(result) if isinstance(result, BaseModel) else result)


def _json(subject: object) -> str:
    if not isinstance(subject, BaseModel):
        refuse_format(subject, "json")
    return store.to_json(subject)


def _answer(subject: object) -> str:
    answer = view_of(subject).answer or refuse_format(subject, "answer")
    return "\n".join(answer(subject)) + "\n"


_FORMATS: dict[str, Callable[[object], str]] = {
    "table": terminal.plain_text,
    "json": _json,
    "csv": csv.render,
    "html": html.render,
    "markdown": markdown.render,
    "answer": _answer,
}
