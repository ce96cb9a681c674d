"""A measured command leaves the user's files as they were."""

import subprocess
import sys
import time

import pytest

from rollbench.bench.commands.measure.command import MeasuredCommand
from tests.needs import missing

CHANGES = """
import os, pathlib, shutil, sqlite3, sys
os.chdir(sys.argv[1])
open("model", "w").write("new")
assert open("model").read() == "new"
open(os.path.abspath("log"), "a").write("more")
pathlib.Path("partial").write_text("new")
os.replace("partial", "renamed_over")
os.remove("removed")
shutil.rmtree("old_runs")
shutil.move("moved", "moved_away")
os.makedirs("runs/2")
open("runs/2/checkpoint", "w").close()
open("link", "w").write("new")
os.remove("link")
sqlite3.connect("database").execute("create table scores (score)")
"""
FILES = "model", "log", "renamed_over", "removed", "old_runs/1/model", "moved/model", "../linked"


def contents(folder):
    return {
        path: (path.is_symlink(), path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns))
        for path in folder.rglob("*")
    }


def run(words, scratch):
    scratch.mkdir()
    with MeasuredCommand(list(map(str, words)), scratch) as command:
        while command.status() is None:
            time.sleep(0.02)
    assert command.status() == 0, command.last_output()


# An overlay cannot cover ".", which holds the scratch folder, so that case tests the journal.
@pytest.mark.parametrize("working", ["user/project", "."])
def test_changes_by_python_are_undone(working, tmp_path, monkeypatch):
    project = tmp_path / "user" / "project"
    for name in FILES:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(name)
    (project / "link").symlink_to("../linked")
    (project / "database").touch()
    before = contents(project.parent)
    monkeypatch.chdir(tmp_path / working)
    run([sys.executable, "-c", CHANGES, project], tmp_path / "scratch")
    assert contents(project.parent) == before


def test_no_program_can_change_the_working_folder(tmp_path, monkeypatch):
    for name in ("project", "upper", "work"):
        (tmp_path / name).mkdir()
    mount = "mount -t overlay -o lowerdir=project,upperdir=upper,workdir=work overlay project"
    if subprocess.run(["sh", "-c", f"unshare -Urm {mount}"], cwd=tmp_path).returncode:
        missing("needs a mount namespace, and a temporary folder that can hold an overlay")
    project = tmp_path / "project"
    (project / "model").write_text("trained")
    before = contents(project)
    monkeypatch.chdir(project)
    script = 'echo new >"$0/model" && grep new model && touch other'
    run(["sh", "-c", script, project], tmp_path / "scratch")
    assert contents(project) == before


def test_a_talkative_command_does_not_fill_the_disk(tmp_path):
    code = """
import os, time
for _ in range(20): print("x" * 2**20, flush=True)
while os.fstat(1).st_size > 2**23: time.sleep(0.01)
print("\\nthe end")
"""
    run([sys.executable, "-c", code], tmp_path / "scratch")
    assert (tmp_path / "scratch" / "output").read_text().endswith("the end\n")
