"""Tests that rollbench runs a sweep when it is installed from a wheel or from a git URL."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SHIPPED = [
    "core",
    "actors",
    "learner",
    "engine",
    "experiments",
    "services",
    "proto",
    "deploy",
    "pyproject.toml",
    "README.md",
    "LICENSE",
]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    copy = tmp_path_factory.mktemp("repository")
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, copy)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
        subprocess.run(git + command, cwd=copy, check=True)
    return copy


@pytest.mark.ray
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_sweep(source, repository, tmp_path):
    target = f"git+file://{repository}"
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "-w", tmp_path, repository], check=True)
        (target,) = tmp_path.glob("*.whl")
    subprocess.run([*PIP, "install", *OFFLINE, "--target", tmp_path / "site", target], check=True)

    # A bare venv that sees our dependencies. Their own .pth files, one of which points at the
    # checkout, are not read from there.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "all.pth").write_text(f"{tmp_path / 'site'}\n{sysconfig.get_path('purelib')}\n")
    python = tmp_path / "venv" / "bin" / "python"
    where = "from rollbench import deploy, v1; print(*v1.__path__, next(iter(deploy.__path__)))"
    found = subprocess.check_output([python, "-c", where], cwd=tmp_path, text=True)
    assert found.split() == [str(tmp_path / "site/rollbench" / name) for name in ("v1", "deploy")]

    # Leave nowhere to cache compiled code, as in a read-only install. A file in place of the cache
    # folder blocks even root.
    for package in (tmp_path / "site" / "rollbench").iterdir():
        shutil.rmtree(package / "__pycache__", ignore_errors=True)
        (package / "__pycache__").touch()
    environ = {"PATH": "/usr/bin:/bin", "HOME": "/dev/null"}
    algo = {"wheel": ["--algo=sac", "--hidden=16"], "git": []}[source]
    options = ["--actors=1", "--repeats=1", "--seconds=0.1", "--no-baseline", "--out=out", "--json"]
    command = [python, tmp_path / "site/bin/rollbench", "sweep", "Pendulum-v1", *algo, *options]
    result = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environ))
    assert result["points"][0]["samples_per_second"]["median"] > 0
    assert (tmp_path / "out" / "report.html").exists()
