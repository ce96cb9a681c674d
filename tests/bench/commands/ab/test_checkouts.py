"""Tests which files `ab` copies from git, and which files count as changed."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rollbench.bench.commands.ab import diff
from rollbench.bench.commands.ab.checkouts import check_out
from rollbench.bench.commands.ab.scratch import scratch_folder
from rollbench.core.errors import BadInput
from tests.bench.commands.ab.projects import commit, git, write


def changed(base, tmp_path, used=()):
    sides = check_out(base, "--base", tmp_path / "BASE"), check_out(".", "--new", tmp_path / "NEW")
    return [each.name for each in diff.relevant(diff.changed_files(*sides), used)]


def test_a_copy_has_the_untracked_data_but_not_the_new_code(top, tmp_path):
    commit(top, {".gitignore": "*.npy\ncache/\nlocal.py\n", "maps/a.txt": "committed"})
    data = {"maps/b.npy": "ignored", "cache/x/y": "nested", "local.py": "A = 1", "new/c.csv": "1"}
    write(top, data | {"new/fast.py": "", "maps/a.txt": "edited"})
    root = check_out("HEAD", "--base", tmp_path / "BASE").root
    assert {name: (root / name).read_text() for name in data} == data
    assert not (root / "new/fast.py").exists()
    assert (root / "maps/a.txt").read_text() == "committed"
    (root / "cache/x/y").write_text("rebuilt")
    assert (top / "cache/x/y").read_text() == "nested"


def test_large_data_is_linked_and_a_link_out_of_the_repository_still_leads_there(top, tmp_path):
    write(tmp_path, {"outside/level": "far"})
    (top / "levels").symlink_to("../outside")
    commit(top, {".gitignore": "*.bin"})
    with (top / "huge.bin").open("wb") as sparse:
        sparse.truncate(2**31)
    root = check_out("HEAD", "--base", tmp_path / "deep/BASE").root
    assert (root / "huge.bin").readlink() == top / "huge.bin"
    assert (root / "levels/level").read_text() == "far"


@pytest.fixture
def submodule(top, tmp_path):
    commit(tmp_path / "engine", {"physics.py": "STEPS = 1\n", ".gitignore": "*.so"})
    commit(top, {"env.py": ""})
    git("submodule", "-q", "add", tmp_path / "engine", "third party/engine")
    git("commit", "-qm", "Submodule")
    return top / "third party/engine"


def test_a_submodule_is_copied_at_the_commit_that_the_version_pins(submodule, tmp_path):
    commit(submodule, {"physics.py": "STEPS = 3\n", "built.so": "ignored"})
    before = git("status", "--porcelain"), git("-C", submodule, "status", "--porcelain")
    assert changed("HEAD", tmp_path) == ["third party/engine/physics.py"]
    assert (tmp_path / "BASE/third party/engine/physics.py").read_text() == "STEPS = 1\n"
    assert (tmp_path / "BASE/third party/engine/built.so").exists()
    assert (git("status", "--porcelain"), git("-C", submodule, "status", "--porcelain")) == before


def test_a_submodule_that_has_since_been_removed_is_copied_too(submodule, tmp_path):
    git("rm", "-q", submodule)
    root = check_out("HEAD", "--base", tmp_path / "BASE").root
    assert (root / "third party/engine/physics.py").exists()


def test_a_submodule_that_was_never_fetched_is_named(submodule, top, tmp_path):
    git("update-index", "--cacheinfo", f"160000,{'1' * 40},third party/engine")
    git("commit", "-qm", "Unknown commit")
    with pytest.raises(BadInput, match="submodule third party/engine cannot be checked out at 111"):
        check_out("HEAD", "--base", tmp_path / "first")
    git("submodule", "-q", "deinit", "--force", "--all")
    shutil.rmtree(top / ".git/modules")
    copy = check_out("HEAD", "--base", tmp_path / "second")
    assert copy.empty_submodules == ("third party/engine",)


def test_prose_comments_tests_and_stray_scripts_count_only_if_they_are_used(top, tmp_path):
    files = ["README.md", "tests/helper.py", "env.py", "train.py", "model.xml", "gone.py"]
    commit(top, dict.fromkeys(files, "A = 1\n"))
    write(top, dict.fromkeys([*files, "stray.py"], "A = 2\n") | {"env.py": "A=1  # one\n"})
    (top / "gone.py").unlink()
    assert changed("HEAD", tmp_path / "a") == ["gone.py", "model.xml", "train.py"]
    used = {"tests/helper.py", "stray.py", "env.py"}
    assert set(changed("HEAD", tmp_path / "b", used)) & used == {"tests/helper.py", "stray.py"}


def test_folders_without_git_are_compared_even_if_one_is_inside_the_other(top, tmp_path):
    write(top, {"env.py": "A = 2", "log.txt": "b", "old/env.py": "A = 1", "old/log.txt": "a"})
    assert changed("./old", tmp_path) == ["env.py"]


def test_a_folder_brings_the_rest_of_its_project(top, tmp_path, monkeypatch):
    commit(top, {"sim/env.py": "", "lib/physics.py": "A = 2"})
    write(tmp_path / "old", {"sim/env.py": "", "lib/physics.py": "A = 1"})
    monkeypatch.chdir(top / "sim")
    assert changed("../../old/sim", tmp_path) == ["lib/physics.py"]


def test_the_next_run_clears_a_killed_runs_folder_and_spares_a_live_one(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    holder = (
        "from rollbench.bench.commands.ab.scratch import scratch_folder\n"
        "with scratch_folder() as folder: print(folder, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", holder], env=variables, **pipes) as run:
        theirs = Path(run.stdout.readline().strip())
        write(tmp_path, {"data/mine": "kept"})
        (theirs / "data").symlink_to(tmp_path / "data")
        with scratch_folder():
            assert theirs.exists()
        run.kill()
    with scratch_folder():
        assert not theirs.exists()
    assert list(tmp_path.rglob("*")) == [tmp_path / "data", tmp_path / "data/mine"]
