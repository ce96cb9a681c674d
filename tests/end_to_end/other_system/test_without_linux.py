"""The commands work without the calls that only Linux has. This imitates a Mac, and is not one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SMALL = "--hidden 8 --batch-size 256 --device cpu"
ENV = "from gymnasium.envs.classic_control import CartPoleEnv as Env\n"


@pytest.fixture
def rollbench(tmp_path):
    def run(words, status=0):
        path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
        done = subprocess.run(
            [sys.executable, "-m", "rollbench.cli", *words.split()],
            env=os.environ | {"PYTHONPATH": path.rstrip(os.pathsep)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else json.loads(done.stdout)

    return run


@pytest.mark.ray
def test_a_sweep_with_shards_leaves_out_what_it_cannot_measure(rollbench):
    brief = "--actors 2 --replay-shards 2 --repeats 1 --seconds 0.2 --no-baseline"
    (point,) = rollbench(f"sweep CartPole-v1 {brief} {SMALL} --out out --json")["points"]
    assert point["status"] == "ok" and point["samples_per_second"]["median"] > 0
    assert point["repeats"][0]["actors"]["starved"] is None and point["cores_used"] > 0
    assert rollbench("report out --json")["points"] == [point]


def test_check_and_train(rollbench):
    assert rollbench("check CartPole-v1 --seconds 0.1 --json")["works"]
    result = rollbench(f"train CartPole-v1 --backend serial --max-steps 512 {SMALL} --json")
    assert result["samples"] >= 512


def test_ab(rollbench, tmp_path):
    slower = "class Env(Env):\n def step(s, a): sum(range(20000)); return super().step(a)\n"
    for side, text in {"base": ENV, "new": ENV + slower}.items():
        (tmp_path / side).mkdir()
        (tmp_path / side / "env.py").write_text(text)
    rollbench("ab env.py:Env --base base --new new --budget 10 --out out", status=1)
    assert rollbench("report out --json")["change"] == "slower"


@pytest.mark.parametrize(
    "words", ["measure -- true", "serve --data-dir data", "sweep CartPole-v1 --inference central"]
)
def test_what_needs_linux_says_so(rollbench, words):
    assert "needs Linux" in rollbench(words, status=2)
