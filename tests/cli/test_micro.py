"""The `micro` command's outputs and exit status."""

import json

import pytest
from click.testing import CliRunner

from rollbench.cli.main import cli
from rollbench.results import store
from tests.bench.micro import planted

QUICK = ("--seconds", "1e-9", "--repeats", "2", "--envs", "2", "--hidden", "4")


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def test_a_run_is_saved_reported_and_compared(tmp_path):
    outcome = run("micro", "env", *QUICK, "--out", tmp_path, "--json")
    document = json.loads(outcome.stdout)
    assert (outcome.exit_code, document["kind"], document["status"]) == (0, "micro", "complete")
    assert document == json.loads((tmp_path / "result.json").read_text())
    assert [len(case["per_second"]["values"]) for case in document["cases"]] == [2, 2, 2]
    assert "native × 2" in (tmp_path / "report.html").read_text()
    assert "Measured 3 of 3 cases." in run("report", tmp_path).stdout
    assert "env: native × 2" in run("compare", tmp_path, tmp_path).stdout
    assert run("report", tmp_path, "--out", tmp_path / "chart.svg").exit_code == 2
    assert "exists" in run("micro", "env", *QUICK, "--out", tmp_path).stderr


def test_a_case_that_breaks_fails_the_command_but_not_the_other_suites(tmp_path, capfd):
    env = f"{planted.__file__}:Breaks"
    tables = ("--capacities", 200, "--priority-capacities", 200)
    outcome = run("micro", "env", "replay", "--env", env, *QUICK, *tables, "--out", tmp_path)
    assert outcome.exit_code == 1
    assert "the licence server is down" in outcome.stdout
    assert "chatter from C" in capfd.readouterr().err
    assert [case.status for case in store.load(tmp_path).cases] == ["failed"] * 2 + ["ok"] * 3


def test_an_env_that_breaks_in_close_costs_no_figures(tmp_path):
    env = f"{planted.__file__}:BreaksInClose"
    tables = ("--capacities", 200, "--priority-capacities", 200)
    outcome = run("micro", "env", "replay", "--env", env, *QUICK, *tables, "--out", tmp_path)
    assert outcome.exit_code == 0
    assert "the window would not close" in store.load(tmp_path).warnings[0]
    assert "Measured 5 of 5 cases." in outcome.stdout


def test_an_env_that_exits_as_it_is_made_is_no_success(tmp_path):
    outcome = run("micro", "env", "--env", f"{planted.__file__}:ExitsAsItIsMade", "--out", tmp_path)
    assert outcome.exit_code == 2
    assert "called exit(0)" in outcome.stderr


def test_help_shows_defaults_as_they_are_typed():
    text = " ".join(run("micro", "--help").stdout.split())
    assert "[4x2,16x8,64x32,256x128]" in text and "--network TEXT" in text
    assert "None" not in text


def test_an_interruption_keeps_what_was_measured(tmp_path):
    env = f"{planted.__file__}:Interrupts"
    tables = ("--capacities", 200, "--priority-capacities", 200)
    outcome = run("micro", "replay", "env", "--env", env, *QUICK, *tables, "--out", tmp_path)
    result = store.load(tmp_path)
    assert (outcome.exit_code, result.status) == (130, "interrupted")
    assert [case.status for case in result.cases] == ["ok"] * 3 + ["pending"] * 2


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("replay dqn", "no suite 'dqn'; choose from replay, ppo"),
        ("replay --obs-dtype object", "--obs-dtype: is not a numeric dtype"),
        ("replay --capacities 10,10", "--capacities names a value twice"),
        ("replay --capacities 10", "--rollout-length 128 does not fit"),
        ("replay --obs-shape 9999,9999", "Lower --capacities"),
        ("replay --writers 2 --backend serial", "--writers"),
        ("replay --seconds nan", "--seconds"),
        ("ppo --batches 100", "--minibatch-size 64 must divide 100"),
        ("inference --inference-sizes 16", "such as 16x8"),
        ("replay env --env Nowhere-v0", "cannot create Nowhere-v0"),
        ("vector --envs 2 --workers 3", "--workers 3"),
        ("loop --update-every 7", "--update-every 7 must divide"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(arguments, phrase, tmp_path):
    outcome = run("micro", *arguments.split(), "--out", tmp_path / "out")
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert phrase in outcome.stderr
    assert not (tmp_path / "out").exists()
