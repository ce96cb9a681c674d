"""Installs rollbench as a user would: outside the checkout, with whatever versions resolve.

uv does the installing, because it shares one copy of torch between the environments.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

from rollbench.results import store
from tests import pipelines
from tests.deploy.test_install import ROOT, repository  # noqa: F401

pytestmark = [pytest.mark.fresh, pytest.mark.timeout(1800)]

UV = [sys.executable, "-m", "uv", "--quiet"]
TRAIN = "--backend serial --max-steps 64 --batch-size 64 --eval-episodes 1 --eval-episode-steps 9"
USES = {
    "atari": [f"train ALE/Pong-v5 {TRAIN}"],
    "brax": [f"train brax:inverted_pendulum {TRAIN}"],
    "envpool": [f"train envpool:CartPole-v1 {TRAIN}"],
    "gymnax": [f"train gymnax:CartPole-v1 {TRAIN}"],
    "jumanji": [f"train jumanji:Snake-v1 {TRAIN}"],
    "luxai": [f"train luxai:s3 {TRAIN}"],
    "mujoco": [f"train Hopper-v5 {TRAIN}"],
    "onnx": [f"train CartPole-v1 {TRAIN} --out out", "export out"],
    "pgx": [f"train pgx:tic_tac_toe {TRAIN}"],
    "tensorboard": [f"train CartPole-v1 {TRAIN} --tensorboard"],
}


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, repository], check=True)
    return next(folder.glob("*.whl"))


def run_installed(requirement, commands, folder):
    venv = folder / "venv"
    subprocess.run([*UV, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*UV, "pip", "install", "--python", venv, requirement], check=True)
    for command in commands:
        subprocess.run(
            [venv / "bin/rollbench", *shlex.split(command, True)], cwd=folder, check=True
        )
    shutil.rmtree(venv)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readmes_first_commands_work(source, wheel, repository, tmp_path):  # noqa: F811
    first_block = (ROOT / "README.md").read_text().split("```")[1]
    # A plan fills in templates from the package. It gets a simulated sweep, because a real one on a
    # busy machine may vary too much to plan from.
    sizing = pipelines.plan({"actors": 1}).sizing
    store.save(pipelines.swept(pipelines.measured(actor_cpu=0.01), sizing), tmp_path / "steady")
    commands = [
        *re.findall(r"(?m)^rollbench (.*)", first_block),
        "plan steady --samples 1B --out p",
    ]
    run_installed(wheel if source == "wheel" else f"git+file://{repository}", commands, tmp_path)
    assert (tmp_path / "runs/base/report.html").exists() and (tmp_path / "p/train.sbatch").exists()


@pytest.mark.parametrize("extra", USES)
def test_an_extra_works_when_it_is_installed_alone(extra, wheel, tmp_path):
    run_installed(f"{wheel}[{extra}]", USES[extra], tmp_path)
    assert list(tmp_path.rglob("policy.npz"))


def test_every_extra_for_users_is_tried():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert extras.keys() - USES.keys() == {"dev", "test-envs"}
