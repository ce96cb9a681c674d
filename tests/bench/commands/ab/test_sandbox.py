"""Tests that each side imports its own code, and that `ab` sees which changes it runs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from rollbench.bench.commands.ab import diff
from rollbench.bench.commands.ab.checkouts import check_out
from rollbench.bench.commands.ab.evidence import EvidenceGatherer
from rollbench.bench.commands.ab.installs import installed_packages
from rollbench.bench.commands.ab.sandbox import Sandbox
from rollbench.core.errors import BadInput
from tests.bench.commands.ab.projects import commit, git, installed, write

BASE = {"src/sim/__init__.py": "", "src/sim/physics.py": "WORK = 1\n", "src/sim/old.py": ""}
SHOW = "from sim.physics import WORK; print(WORK)"
# This is how setuptools makes a project editable if it has no folder to put on `sys.path`.
FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, path, target=None):
        return importlib.util.spec_from_file_location(name, {file!r}) if name == "sim" else None
sys.meta_path.append(Finder)
"""


def sandboxes(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    base, new = check_out("HEAD", "--base", scratch / "BASE"), check_out(".", "--new", scratch)
    packages = installed_packages([base, new])
    return [
        Sandbox(base, new, packages, scratch / "a"),
        Sandbox(new, base, packages, scratch / "b"),
    ]


def in_children(sides, code):
    """Return what a grandchild of each side prints, or else the last line of its error."""
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {code!r}])"
    outputs = []
    for side in sides:
        with side.inherited():
            command = [sys.executable, "-c", parent]
            done = subprocess.run(command, cwd=side.checkout.folder, capture_output=True, text=True)
        outputs.append("".join((done.stdout + done.stderr).splitlines()[-1:]))
    return outputs


@pytest.fixture
def site(top, tmp_path, monkeypatch):
    """Create a site-packages folder, and a project whose WORK is 1 in BASE and 3 in NEW."""
    commit(top, BASE)
    write(top, {"src/sim/physics.py": "WORK = 3\n"})
    (top / "src/sim/old.py").unlink()
    (folder := tmp_path / "site-packages").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.syspath_prepend(folder)
    return folder


@pytest.mark.parametrize("way", ["PYTHONPATH", "path file", "finder", "sys.path"])
def test_a_child_imports_its_own_sides_code(site, top, tmp_path, monkeypatch, way):
    source, code = str(top / "src"), SHOW
    if way == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", source)
    elif way == "sys.path":
        code = f"import sys; sys.path.insert(0, {source!r}); {SHOW}"
    else:
        text = source if way == "path file" else "import finder"
        write(site, {"finder.py": FINDER.format(file=f"{source}/sim/__init__.py"), "e.pth": text})
        write(site, {"sitecustomize.py": f"import site; site.addsitedir({str(site)!r})"})
    before = dict(os.environ)
    assert in_children(sandboxes(tmp_path), code) == ["1", "3"]
    assert dict(os.environ) == before
    assert not list(top.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("known_by", "name"), [("origin", "sim"), ("name", "sim"), ("origin", "x")]
)
def test_each_side_gets_its_own_version_of_an_installed_package(
    site, top, tmp_path, known_by, name
):
    files = {"__init__.py": "", "physics.py": "WORK = 2\n", "old.py": "", "built.py": "B = 7"}
    if known_by == "name":
        write(top, {"pyproject.toml": '[project]\nname = "My.Sim"'})
        git("add", "pyproject.toml")
    origin = top if known_by == "origin" else None
    installed(site, "my_sim", {f"{name}/{file}": text for file, text in files.items()}, origin)
    if name != "sim":  # A package that is installed under another name is known by its files.
        write(top, {"src/sim/old.py": ""})
    sides = sandboxes(tmp_path)
    code = f"from {name} import physics, built; print(physics.WORK, built.B)"
    assert in_children(sides, code) == ["1 7", "3 7"]
    if name == "sim":
        assert in_children(sides, "import sim.old") == [
            "",
            "ModuleNotFoundError: No module named 'sim.old'",
        ]


def test_another_projects_package_of_the_same_name_stays_as_it_is(site, tmp_path):
    installed(site, "theirs", {"sim/__init__.py": "", "sim/physics.py": "WORK = 2\n"})
    assert in_children(sandboxes(tmp_path), SHOW) == ["2", "2"]


def observed(tmp_path, code, **options):
    sides = sandboxes(tmp_path)
    changes = diff.relevant(diff.changed_files(*(side.checkout for side in sides)), ())
    observer = EvidenceGatherer(sides, changes)
    with observer.watching(lines=True, **options):
        assert in_children(sides, code) == ["", ""]
    evidence = observer.evidence()
    return evidence.unexercised(changes), evidence.unwatched


SIM = """
def step(count):
    if count == 3000:
        return 1
    return 1

def reset():
    return 1
"""


@pytest.mark.parametrize(
    ("code", "resets_count", "missed"),
    [
        ("pass", True, {"sim.py": []}),
        ("import sim", True, {"sim.py": [4, 5, 8]}),
        ("import sim; sim.step(1); sim.reset()", True, {"sim.py": [4]}),
        ("import sim; sim.step(1); sim.step(3000); sim.reset()", True, {}),
        ("import sim; sim.step(1); sim.step(3000); sim.reset()", False, {"sim.py": [8]}),
    ],
)
def test_the_changed_lines_that_no_process_ran_are_listed(
    top, tmp_path, code, resets_count, missed
):
    commit(top, {"sim.py": SIM})
    write(top, {"sim.py": SIM.replace("return 1", "return 2")})
    assert observed(tmp_path, code, resets_count=resets_count) == (missed, set())


def test_data_counts_only_if_each_side_reads_its_own(top, tmp_path):
    names = ["read.txt", "unread.txt", "absolute.txt"]
    commit(top, dict.fromkeys(names, "1"))
    write(top, dict.fromkeys(names, "2"))
    code = f"open('read.txt').read(); open({str(top / 'absolute.txt')!r}).read()"
    assert observed(tmp_path, code)[0] == {"unread.txt": [], "absolute.txt": []}


@pytest.mark.parametrize(("rebuilt", "missed"), [(False, {"sim.c": []}), (True, {})])
def test_compiled_source_counts_only_if_the_sides_load_different_builds(
    top, tmp_path, rebuilt, missed
):
    commit(top, {"sim.c": "1", ".gitignore": "*.so"})
    write(top, {"sim.c": "2"})
    shutil.copy(next(Path(psutil.__file__).parent.glob("*linux*.so")), "sim.so")
    sides = sandboxes(tmp_path)
    with (top / "sim.so").open("ab") as library:
        library.write(bytes(rebuilt))
    changes = diff.changed_files(*(side.checkout for side in sides))
    command = [sys.executable, "-c", "import ctypes; ctypes.CDLL('./sim.so'); input('.')"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    observer = EvidenceGatherer(sides, changes)
    with observer.watching(lines=True):
        running = [subprocess.Popen(command, cwd=s.checkout.folder, **pipes) for s in sides]
        for process in running:
            process.stdout.read(1)
        evidence = observer.evidence([process.pid for process in running])
        for process in running:
            process.communicate(b"\n")
    assert evidence.unexercised(changes) == missed


@pytest.mark.parametrize("escape", ["'-c', ''], env={}", "'-I', '-c', '']"])
def test_a_child_that_escapes_its_side_is_reported(top, tmp_path, escape):
    commit(top, {"sim.py": ""})
    code = f"import subprocess, sys; subprocess.run([sys.executable, {escape})"
    assert observed(tmp_path, code)[1] == {Path(sys.executable).name}


def test_a_child_that_runs_the_working_copys_script_is_refused(top, tmp_path):
    commit(top, {"worker.py": "A = 1"})
    write(top, {"worker.py": "A = 3"})
    code = f"import subprocess, sys; subprocess.run([sys.executable, {str(top / 'worker.py')!r}])"
    with pytest.raises(BadInput, match=r"BASE runs .*worker\.py, which is outside its checkout"):
        observed(tmp_path, code)
