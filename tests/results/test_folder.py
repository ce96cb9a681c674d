"""A run writes only in a folder that is its own, and replaces no file of another run."""

import fcntl
import os
import shutil
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import pytest

from rollbench.bench import BadInput, RunFailed, load, sweep, train
from rollbench.bench.harness.recording import Recording
from rollbench.cli.output import folder_for
from rollbench.results import folder, store
from tests import fakes

QUICK = {"backend": "serial", "batch_size": 32, "actors": 1, "envs_per_actor": 1}
MOVING = """
import os, gymnasium
def make():
    os.chdir(os.path.join(os.path.dirname(__file__), "model"))
    return gymnasium.make("CartPole-v1")
"""


def run(year):
    return fakes.train(started_at=datetime(year, 1, 1, tzinfo=UTC))


def finish(result, out):
    with Recording(out).keeping(result):
        pass


def contents(out):
    return {file.name: file.read_bytes() for file in out.iterdir()}


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("name", ["checkpoint.npz", "policy.npz", "report.html"])
def test_files_whose_result_is_gone_are_not_replaced(name, resume, tmp_path):
    (tmp_path / name).write_text("a week of training")
    with pytest.raises(BadInput, match=f"{name} exists, with no result.json"):
        train("CartPole-v1", out=tmp_path, resume=resume, max_steps=32, **QUICK)
    assert contents(tmp_path) == {name: b"a week of training"}


@pytest.mark.parametrize("how", ["removed", "moved", "unlocked"])
def test_a_run_whose_folder_was_taken_stops_and_saves_itself_beside_it(how, tmp_path, monkeypatch):
    out, first = tmp_path / "out", run(2001)
    if how == "unlocked":  # as between two hosts of a network file system
        monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    recording = Recording(out)
    with pytest.raises(RunFailed, match=r"no longer this run's.*out-2"), recording.keeping(first):
        {
            "removed": lambda: shutil.rmtree(out),
            "moved": lambda: out.rename(tmp_path / "aside"),
            "unlocked": (out / "result.json").unlink,
        }[how]()
        finish(run(2002), out)
        second = contents(out)
        with recording.writing() as place:
            (place / "policy.npz").write_text("the first run's")
        pytest.fail("the run went on")
    assert contents(out) == second
    assert load(tmp_path / "out-2") == first and first.status == "failed"
    assert (tmp_path / "out-2" / "policy.npz").read_text() == "the first run's"


def test_touching_or_deleting_its_result_does_not_stop_a_run(tmp_path):
    result, recording = run(2001), Recording(tmp_path)
    with recording.keeping(result):
        os.utime(tmp_path / "result.json", (0, 0))
        recording.save(result)
        (tmp_path / "result.json").unlink()
    assert load(tmp_path).status == "complete"


@pytest.mark.parametrize("resume", [False, True])
def test_a_run_that_finished_while_we_were_starting_is_kept(resume, tmp_path):
    if resume:
        store.save(fakes.train(samples=1), tmp_path)
    slow = Recording(tmp_path, resume)
    store.save(fakes.train(samples=2000), tmp_path)
    with pytest.raises(BadInput, match="another run"), slow.keeping(fakes.train()):
        pass
    assert load(tmp_path).samples == 2000


def test_runs_that_start_together_get_a_folder_each(tmp_path):
    with ExitStack() as stack:
        folders = [stack.enter_context(folder.reserved(tmp_path / "runs/x")) for _ in range(3)]
        finish(run(2001), folders[1])
    assert [each.name for each in folders] == ["x", "x-1", "x-2"]
    assert list((tmp_path / "runs").iterdir()) == [folders[1]]


def test_a_default_folder_is_taken_as_soon_as_it_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with folder_for(None, "sweep", "E") as one, folder_for(None, "sweep", "E") as other:
        assert one != other and one.parent == other.parent == tmp_path / "runs"


def test_the_next_run_clears_what_a_killed_one_was_writing_and_nothing_else(tmp_path, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(Path, "replace", lambda *_: None)
        killed.setattr(Path, "unlink", lambda *_, **__: None)
        store.save(run(2001), tmp_path)
    (tmp_path / ".notes.tmp").touch()
    assert len(contents(tmp_path)) == 2
    finish(run(2002), tmp_path)
    assert contents(tmp_path).keys() == {".notes.tmp", "result.json", "report.html"}


def test_an_export_may_replace_only_its_own_runs_report(tmp_path):
    finish(own := run(2001), tmp_path)
    (tmp_path / "policy.npz").touch()
    (tmp_path / "link.html").symlink_to("report.html")
    folder.check_export(tmp_path / "report.html", own)
    for name in ("report.html", "link.html", "result.json", "policy.npz"):
        with pytest.raises(BadInput, match="would overwrite"):
            folder.check_export(tmp_path / name, run(2002))


def test_an_env_that_changes_folder_moves_no_path(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    (tmp_path / "moving.py").write_text(MOVING)
    shutil.copy(Path(__file__).parents[2] / "examples/a2c.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    options = QUICK | {"algo": "a2c.py:A2C"}
    train("moving.py:make", out="trained", max_steps=32, eval_episodes=1, **options)
    result = sweep(
        "moving.py:make", out="swept", checkpoint="trained", seconds=0.01, repeats=1, **options
    )
    assert Path.cwd() == tmp_path and not contents(tmp_path / "model")
    assert load("swept").points[0].status == "ok"
    assert (result.config["env"], result.config["checkpoint"]) == ("moving.py:make", "trained")
