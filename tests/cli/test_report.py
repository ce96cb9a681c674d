"""The `report` command's formats and destinations."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from rollbench.cli.report import report
from rollbench.core.errors import BadInput
from rollbench.results import store
from tests import fakes


@pytest.fixture
def run(tmp_path):
    store.save(fakes.sweep(fakes.point(1, 100)), tmp_path)
    return lambda *options: CliRunner().invoke(
        report, [str(tmp_path), *map(str, options)], catch_exceptions=False
    )


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ((), "PPO on CartPole-v1"),
        (("--csv",), "env,algo,"),
        (("--format", "CSV"), "env,algo,"),
        (("--html",), "<!DOCTYPE html>"),
    ],
)
def test_results_go_to_standard_output(run, options, start):
    outcome = run(*options)
    assert outcome.exit_code == 0
    assert outcome.stdout.startswith(start)


@pytest.mark.parametrize(
    ("name", "options", "start"),
    [
        ("a.txt", (), b"PPO on"),
        ("a.csv", (), b"env,"),
        ("a.html", ("--csv",), b"env,"),
        ("a.html", (), b"<!DOCTYPE"),
        ("a.png", (), b"\x89PNG"),
    ],
)
def test_the_suffix_of_out_chooses_the_format_unless_one_is_given(
    run, tmp_path, name, options, start
):
    assert run("--out", tmp_path / "new" / name, *options).stdout == ""
    assert (tmp_path / "new" / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (("--csv", "--html"), "choose one format"),
        (("--format", "png"), "needs --out FILE.png"),
        (("--out", "a.pdf"), "give --format"),
    ],
)
def test_contradictory_options_are_refused(run, options, phrase, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = run(*options)
    assert outcome.exit_code == 2 and phrase in outcome.stderr


def test_what_cannot_be_written_is_bad_input(run, tmp_path):
    for folder in (tmp_path, tmp_path / "another run"):
        file = store.save(fakes.sweep(fakes.point(1, 100)), folder)
        with pytest.raises(BadInput, match="overwrite a result"):
            run("--csv", "--out", file)
    with pytest.raises(BadInput, match="cannot write"):
        run("--out", tmp_path / "result.json" / "a.csv")
    store.save(fakes.train(), tmp_path)
    with pytest.raises(BadInput, match="no throughput chart"):
        run("--out", tmp_path / "a.svg")


def test_importing_the_commands_and_reports_loads_nothing_heavy():
    code = (
        "import sys, rollbench.cli.compare, rollbench.cli.report\n"
        "from rollbench.report.formats import csv, html, markdown, terminal\n"
        "print(*{'scipy', 'matplotlib', 'jinja2', 'torch', 'ray'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
