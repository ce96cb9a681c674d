"""CSV keeps numbers as numbers, gaps as gaps, and text as text."""

import csv
import io

import pytest

from rollbench.report.formats.csv import render
from tests import fakes


def rows(result):
    return list(csv.DictReader(io.StringIO(render(result))))


def test_a_sweep_has_a_row_per_baseline_point_and_forecast():
    result = fakes.full_sweep()
    table = rows(result)
    assert [row["kind"] for row in table] == ["baseline", *["point"] * 5, *["forecast"] * 2]
    (chosen,) = [row for row in table if row["recommended"] == "true"]
    assert (chosen["actors"], chosen["bottleneck"], chosen["used"]) == ("4", "learner", "400000")
    assert float(chosen["low"]) == result.points[2].samples_per_second.low
    assert (table[5]["status"], table[5]["samples_per_second"]) == ("failed", "")


def test_a_training_run_has_its_curve_and_negative_returns_stay_numbers():
    table = rows(fakes.train(final=-160))
    assert [row["kind"] for row in table] == [*["curve"] * 8, "final"]
    assert float(table[-1]["mean_return"]) == -160


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((f"{start}SUM(A1)", f"'{start}SUM(A1)") for start in ("=", "+", "-", "@", " =")),
        ("\t=1", r"\t=1"),
        ("a\r\n=1\x1b", r"a\r\n=1\x1b"),
        ('a,"=1"', 'a,"=1"'),
    ],
)
def test_users_text_is_never_a_formula(text, cell):
    (row,) = rows(fakes.sweep(fakes.failed(1, text), config={"env": text, "label": text}))
    assert row["env"] == row["label"] == row["error"] == cell
