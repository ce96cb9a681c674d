"""Terminal output fits, loses no figure, and shows users' text as text."""

import io
import math
import re

import pytest
from rich.console import Console

from rollbench.analysis.compare.comparison import compare
from rollbench.core.metrics.ledger import Ledger
from rollbench.report.formats import terminal
from rollbench.report.views.sweep_answer import answer
from rollbench.results.figures import figure
from tests import fakes


def printed(renderable, width=80):
    file = io.StringIO()
    Console(file=file, width=width, color_system=None).print(renderable)
    return file.getvalue()


def rows(result):
    return [" ".join(line.split()) for line in printed(terminal.render(result)).splitlines()]


@pytest.mark.parametrize(
    ("value", "expected"),
    [(41_234, "41,200"), (999.6, "1,000"), (9.996, "10.0"), (0, "0"), (math.inf, "inf")],
)
def test_figures_have_three_significant_digits(value, expected):
    assert figure(value) == expected


def test_a_sweep_shows_every_view_and_ends_with_the_answer():
    result = fakes.full_sweep()
    lines = rows(result)
    for expected in (
        "1 process × 8 13,300 13,200 to 13,400 – – – –",
        "4 × 8 41,200 40,400 to 42,000 3.43× 86% 1.8 learner",
        "8 × 8 * 41,900 41,100 to 42,700 3.49× 44% 3.6 learner",
        "12 × 8 failed",
        "* oversubscribed: CPU use reached 90% of the usable cores",
        "4 × 8 42,000 165,000 1.00 64 4.9",
        "4 × 8 412,345 400,000 345 0 12,000",
        "8 × 8 7.64 80,000 1.5 2 of 3",
        "12 actors × 8 envs failed: RuntimeError: out of memory",
        "Warning: The run was noisy.",
    ):
        assert expected in lines
    assert " ".join(lines).endswith(" ".join(answer(result)))


@pytest.mark.parametrize("width", [80, 40])
def test_no_figure_is_cut_however_large(width):
    result = fakes.full_sweep(scale=10_000)
    result.points[0].ledger = Ledger(*[10**12] * 5)
    wide, narrow = (printed(terminal.render(result), each) for each in (500, width))
    assert max(map(len, narrow.splitlines())) <= width
    assert set(narrow.split()) == set(wide.split())
    assert "404,000,000 to 420,000,000" in narrow


def test_rates_in_the_millions_still_take_one_line_a_point():
    assert "4 × 8 4,120,000 4,040,000 to 4,200,000 3.43× 86% 1.8 learner" in rows(
        fakes.full_sweep(scale=100)
    )


def test_pending_degraded_and_unbalanced_points_are_labelled():
    degraded = fakes.point(1, 100, status="degraded", ledger=Ledger(collected=5, used=4))
    lines = rows(fakes.sweep(degraded, fakes.pending(2), status="running"))
    assert "2 × 8 pending" in lines
    assert "! degraded: a process was restarted, or the cluster shrank" in lines
    assert "The ledger does not balance at 1 × 8." in lines


def test_a_training_run_is_summarised():
    assert "Mean return 300.0 ± 12.0 over 100 episodes. The target of 475 was not reached." in rows(
        fakes.train(final=300)
    )
    lines = rows(fakes.train(status="failed", error="boom", training=None, evaluation=None))
    assert lines[-3:] == ["The run failed: boom", "", "Training failed, after 80,000 samples."]


@pytest.mark.parametrize("view", ["result", "comparison"])
def test_users_text_is_neither_markup_nor_control_codes(view):
    result = fakes.hostile_sweep()
    if view == "result":
        output = printed(terminal.render(result), 500)
    else:
        output = printed(terminal.render(compare(fakes.full_sweep(), result)), 500)
    assert "[bold]x[/nope] :smile:" in output
    assert r"\x1b[2J\x9b\u202e\udcff" in output
    assert not re.search("[\x1b\x9b\u202e\udcff]", output)
