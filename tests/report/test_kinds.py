"""Every kind of result is rendered through the view that is registered for it."""

from typing import get_args

import pytest
from pydantic import BaseModel

from rollbench.core.errors import BadInput
from rollbench.report.kinds import VIEWS
from rollbench.report.rendering import render
from rollbench.report.view import Sheet, TextTable, View, answer_lines
from rollbench.results.store import Stored
from tests import fakes


class Toy(BaseModel):
    score: int


def test_every_stored_kind_has_a_view():
    assert set(get_args(Stored)) <= VIEWS.keys()


def test_a_new_kind_needs_only_a_view_and_its_registration(monkeypatch):
    view = View[Toy](
        title=lambda toy: "Toy",
        tables=lambda toy: [TextTable("Scores", ["who", "score"], [["me", str(toy.score)]])],
        paragraphs=lambda toy: [answer_lines(["Done."])],
        csv=lambda toy: Sheet(["score"], [dict(toy)]),
    )
    monkeypatch.setitem(VIEWS, Toy, view)
    assert render(Toy(score=7)) == "Toy\n\nScores\nwho  score\nme       7\n\nDone.\n"
    assert render(Toy(score=7), "csv") == "score\n7\n"


@pytest.mark.parametrize("format", ["markdown", "answer", "pdf"])
def test_a_refused_format_names_those_that_the_kind_has(format):
    with pytest.raises(BadInput, match=f"as '{format}': try 'table' or 'html' or 'csv'$"):
        render(fakes.train(), format)


def test_something_that_is_no_result_is_refused():
    with pytest.raises(BadInput, match="cannot render a str"):
        render("runs/sweep")
