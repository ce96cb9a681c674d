"""The `compare` command's outputs and exit status."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from rollbench.cli.compare import compare
from rollbench.results import store
from tests.fakes import failed, point, sweep


@pytest.fixture
def run(tmp_path):
    def run(new, *options):
        store.save(sweep(point(1, 100)), tmp_path / "base")
        file = store.save(sweep(new), tmp_path / "new")
        arguments = [str(tmp_path / "base"), str(file), *options]
        return CliRunner().invoke(compare, arguments, catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("new", "status", "phrase"),
    [
        (point(1, 100), 0, "1 unchanged"),
        (point(1, 130), 0, "1 faster"),
        (point(1, [50]), 0, "1 inconclusive"),
        (point(1, 80), 1, "Regression: of 1 point, 1 slower"),
        (failed(1), 1, "the env crashed"),
    ],
)
@pytest.mark.parametrize("options", [(), ("--markdown",)])
def test_only_a_regression_exits_with_one(run, new, status, phrase, options):
    outcome = run(new, *options)
    assert outcome.exit_code == status
    assert phrase in outcome.stdout
    assert outcome.stdout.startswith("###") == bool(options)


@pytest.mark.parametrize(("rates", "status"), [(100, 0), ([50], 3), (80, 1)])
def test_strict_gives_an_inconclusive_result_a_status_of_its_own(run, rates, status):
    assert run(point(1, rates), "--strict").exit_code == status


def test_json_holds_the_decision(run):
    outcome = run(point(1, 80), "--json")
    document = json.loads(outcome.stdout)
    assert (outcome.exit_code, document["regressed"], document["threshold"]) == (1, True, 0.05)
    assert document["points"][0]["ratio"] == pytest.approx(0.8)


@pytest.mark.parametrize(("text", "fraction"), [("25%", 0.25), ("0.25", 0.25), ("0.5%", 0.005)])
def test_the_threshold_is_a_percentage_or_a_fraction(run, text, fraction):
    outcome = run(point(1, 80), "--json", "--threshold", text)
    assert json.loads(outcome.stdout)["threshold"] == fraction
    assert outcome.exit_code == (fraction < 0.2)


@pytest.mark.parametrize("text", ["5", "0.5", "-1%", "100%", "nan", "five", ""])
def test_an_ambiguous_or_impossible_threshold_is_refused(run, text):
    outcome = run(point(1, 100), f"--threshold={text}")
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert "--threshold" in outcome.stderr


def test_two_formats_are_refused(run):
    outcome = run(point(1, 100), "--json", "--markdown")
    assert outcome.exit_code == 2 and "not both" in outcome.stderr


def test_a_terminal_without_unicode_does_not_pass_for_a_regression(tmp_path):
    file = store.save(sweep(point(1, [100])), tmp_path)
    command = [sys.executable, "-m", "rollbench.cli", "compare", file, file]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"1 ? 8" in output
