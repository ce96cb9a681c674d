"""The pull-request comment, as a Markdown parser reads it."""

import re

import pytest
from markdown_it import MarkdownIt

from rollbench.analysis.compare.comparison import compare
from rollbench.report.formats import markdown
from tests.fakes import HOSTILE, failed, machine, point, sweep


def rendered(base, new):
    return MarkdownIt().enable("table").render(markdown.render(compare(base, new)))


def test_the_conclusion_comes_before_the_table():
    page = rendered(sweep(point(1, 100), point(2, 200)), sweep(point(1, 80), point(4, 400)))
    assert page.index("Regression: of 1 point, 1 slower") < page.index("<table>")
    assert re.findall("<td.*?>(.*)</td>", page) == [
        *("1 × 8", "100", "80.0", "0.800", "0.791 to 0.809", "&lt;0.001"),
        "<strong>slower</strong>",
    ]
    assert "Only in BASE, so not compared: 2 × 8." in page


def test_an_inconclusive_comparison_does_not_claim_there_is_no_regression():
    assert "No regression shown:" in rendered(sweep(point(1, [100])), sweep(point(1, [50])))
    assert "No regression:" in rendered(sweep(point(1, 100)), sweep(point(1, 100)))


@pytest.mark.parametrize("text", [HOSTILE, "`", "a``b` <i>", "a\\|<i>|", "\r\n\r\n<i>", "@a #1\\"])
def test_users_text_changes_nothing_outside_its_code_spans(text):
    def skeleton(text):
        config = {"env": text, "label": text}
        new = sweep(failed(1, text), config=config, machine=machine(cpu=text))
        return re.sub("<code[^<>]*>[^<]*</code>", "", rendered(sweep(point(1, 100)), new))

    assert skeleton(text) == skeleton("plain")
