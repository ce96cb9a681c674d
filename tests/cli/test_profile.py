"""The `profile` command, on envs with a planted cost."""

import pstats

import pytest
from click.testing import CliRunner

from rollbench.cli.main import cli
from rollbench.results import store
from tests.bench.commands.profile import planted

# One env of 16 steps an update, so that the planted cost dwarfs the rest on any machine.
QUICK = "--seconds 1e-9 --repeats 1 --envs-per-actor 1 --batch-size 16 --epochs 1 --hidden 4"


def run(env, out, *options):
    arguments = ["profile", f"{planted.__file__}:{env}", "--out", str(out), *QUICK.split()]
    return CliRunner().invoke(cli, [*arguments, *options], catch_exceptions=False)


def tops(out):
    return {role.role: role.functions[0] for role in store.load(out).roles}


@pytest.mark.parametrize(
    ("env", "function", "inside"),
    [("Waits", "ask_the_server", "lock.acquire"), ("Computes", "solve_contacts", "svd")],
)
def test_a_planted_function_comes_first(env, function, inside, tmp_path):
    outcome = run(env, tmp_path, "--backend", "serial")
    assert outcome.exit_code == 0
    assert f"* {function} (planted.py:" in outcome.stdout
    found = tops(tmp_path)
    assert list(found) == ["env", "process"]
    for top in found.values():
        assert (top.name, top.yours, top.file) == (function, True, planted.__file__)
        assert top.mostly_in == inside
    assert found["env"].calls == 5
    assert {case.status for case in store.load(tmp_path).cases} == {"ok"}

    assert function in pstats.Stats(str(tmp_path / "env.pstats")).get_stats_profile().func_profiles
    listing = (tmp_path / "process.txt").read_text()
    yours = listing.partition("## By own time")[0]
    assert function in yours and "(collect)" not in yours
    callers, callees = listing.partition("## Callers")[2].split("## Callees")
    assert function in callers and function in callees


@pytest.mark.ray
@pytest.mark.slow
def test_the_profiler_runs_inside_the_actors_and_the_learner(tmp_path):
    assert run("Waits", tmp_path, "--actors", "2", "--batch-size", "32").exit_code == 0
    result = store.load(tmp_path)
    names = {role.role: {each.name: each for each in role.functions} for role in result.roles}
    assert list(names) == ["env", "actors", "learner"]
    # Which is first depends on how long the actors wait for a learner that shares their cores.
    planted_function = next(each for each in names["actors"].values() if each.yours)
    assert planted_function.name == "ask_the_server"
    assert planted_function.calls >= 5 * 32
    assert not any(each.yours for each in names["learner"].values())
    assert "(learn)" in (tmp_path / "learner.txt").read_text()
    assert result.time["actors"]["env_step"] > 0


def test_a_failure_in_training_keeps_the_profile_of_the_env(tmp_path):
    outcome = run("BreaksLater", tmp_path, "--backend", "serial")
    assert outcome.exit_code == 1
    assert "the licence expired" in outcome.stdout
    assert [case.status for case in store.load(tmp_path).cases] == ["ok", "ok", "failed", "failed"]
    assert list(tops(tmp_path)) == ["env"]


def test_a_hang_in_the_env_alone_fails_that_stage(tmp_path):
    outcome = run("HangsOnce", tmp_path, "--backend", "serial", "--step-timeout", "0.5")
    cases = store.load(tmp_path).cases
    assert outcome.exit_code == 1
    assert [case.status for case in cases] == ["failed", "failed", "ok", "ok"]
    assert "threading.Event().wait()" in cases[0].error


def test_several_actor_counts_are_refused(tmp_path):
    outcome = run("Waits", tmp_path, "--actors", "1,2")
    assert outcome.exit_code == 2
    assert "one value for --actors" in outcome.stderr
