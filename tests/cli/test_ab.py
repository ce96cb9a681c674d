"""`ab` on real repositories. The planted changes are far larger than any machine's noise."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rollbench import bench
from rollbench.analysis.compare.history import history
from rollbench.bench.commands.ab.checkouts import check_out
from rollbench.core.errors import BadInput
from rollbench.results.history import outlines
from tests.bench.commands.ab.projects import git
from tests.needs import program

pytestmark = pytest.mark.slow

WORKFLOW = Path(__file__).parents[2] / "examples/github-workflow.yml"
ENV = """
import fcntl
import gymnasium as gym
import numpy as np
from physics import settle

class Env(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2)

    def __init__(self, port=None):
        self.port = port and open(port, "w")
        if port:
            fcntl.flock(self.port, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.age += 1
        sum(range(20_000))
        settle()
        return np.zeros(2, np.float32), 0.0, self.age == 5, False, {}

    def close(self):
        if self.port:
            self.port.close()
"""
COMPUTES = "def settle():\n    sum(range(100_000))\n"
ALGORITHM = """
import time

class Algorithm:
    acts_like = "ppo"

    def __init__(self, policy, options):
        pass

    def update(self, batch):
        time.sleep(0)
"""


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Make a repository whose env is in the working folder and imports through PYTHONPATH."""
    top = tmp_path / "my repo"
    for name, text in {"sim/env.py": ENV, "lib/physics.py": "def settle(): pass\n"}.items():
        (top / name).parent.mkdir(parents=True)
        (top / name).write_text(text)
    monkeypatch.chdir(top / "sim")
    monkeypatch.syspath_prepend(top / "lib")
    monkeypatch.setenv("PYTHONPATH", str(top / "lib"))
    git("init", "-q", top)
    git("add", top)
    git("commit", "-qm", "Base")
    return top


def ab(*arguments):
    command = [sys.executable, "-m", "rollbench.cli", "ab", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_workflows_pass_actionlint():
    own = WORKFLOW.parents[1] / ".github/workflows/tests.yml"
    subprocess.run([program("actionlint"), WORKFLOW, own], check=True)


def test_the_workflows_command_names_a_slow_function_and_touches_nothing(repository, tmp_path):
    (repository / "lib/physics.py").write_text(COMPUTES)
    git("commit", "-qam", "Slower")
    (repository / "sim/staged.txt").touch()
    git("add", "staged.txt")
    before = git("status", "--porcelain", "--ignored"), git("worktree", "list")
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["ab"]["steps"]
    [command] = [step["run"] for step in steps if "rollbench ab" in step.get("run", "")]
    variables = {
        "ROLLBENCH_ENV": f"{repository}/sim/env.py:Env",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    assert subprocess.run(["bash", "-c", command], env=os.environ | variables).returncode == 1
    summary = (tmp_path / "summary").read_text()
    assert "**Regression: NEW is" in summary
    assert "is in env step (+" in summary and "your function `settle (physics.py)`" in summary
    assert (git("status", "--porcelain", "--ignored"), git("worktree", "list")) == before

    result = bench.load(tmp_path / "ab")
    assert (result.kind, result.status, result.change) == ("ab", "complete", "slower")
    assert result.base.commit == git("rev-parse", "HEAD^")[:12]
    assert result.seconds < result.budget and result.pairs[-1].launch > 0
    assert all(pair.base.samples == pair.new.samples for pair in result.pairs)
    assert "settle (physics.py)" in (tmp_path / "ab/report.html").read_text()
    assert bench.render(result, "csv").count("\n") == 1 + 2 * len(result.pairs)
    with pytest.raises(BadInput, match="a comparison already"):
        bench.compare(result, result)


def test_a_changed_algorithm_is_measured_in_the_pipeline(repository):
    Path("algorithm.py").write_text(ALGORITHM)
    git("add", ".")
    git("commit", "-qm", "Algorithm")
    Path("algorithm.py").write_text(ALGORITHM.replace("sleep(0)", "sleep(0.004 * len(batch.obs))"))
    small = {"envs_per_actor": 2, "device": "cpu"}
    result = bench.ab("env.py:Env", base="HEAD", algo="algorithm.py:Algorithm", budget=5, **small)
    assert (result.scope, result.change, result.earlier_scopes) == ("pipeline", "slower", [])
    base, new = result.totals()
    assert result.config["batch_size"] == 16  # The default of 256 would take a second an update.
    assert base.samples == new.samples and base.samples % 16 == 0
    assert base.phases["update"] > 0 and base.phases["replay"] > 0
    assert sum(new.phases.values()) == pytest.approx(new.seconds, rel=0.2)
    # The sleep sets a lower bound that holds on any machine, however busy.
    assert new.phases["update"] > max(0.002 * new.samples, base.phases["update"])


def test_strict_fails_an_inconclusive_result_and_copies_have_indexes_of_their_own(
    repository, tmp_path
):
    port = json.dumps({"port": f"{tmp_path}/port-{{index}}"})
    options = "--base=.", "--budget=0.1", "--envs-per-actor=2", f"--env-kwargs={port}"
    done = ab("env:Env", *options, "--strict", "--json", f"--out={tmp_path}/out")
    assert done.returncode == 3, done.stdout + done.stderr
    assert json.loads(done.stdout)["change"] == "inconclusive"
    assert sorted(file.name for file in tmp_path.glob("port-*")) == [f"port-{n}" for n in range(4)]


def test_code_that_breaks_is_a_regression_in_new_and_bad_input_in_base(repository, tmp_path):
    (repository / "lib/physics.py").write_text("import os\ndef settle(): os._exit(7)\n")
    result = bench.ab("env.py:Env", base="HEAD", out=tmp_path / "runs/broken")
    assert result.regressed and "status 7" in result.new.error
    (series,) = history(*outlines(tmp_path / "runs")).series
    assert series.entries[0].status == "failed" and result.machine.commit.endswith("-dirty")
    assert "Regression: NEW failed." in bench.render(result, "markdown")
    with pytest.raises(BadInput, match=r"BASE \(\.\) cannot be measured: .*status 7"):
        bench.ab("env.py:Env", base=".", new="HEAD")


def test_a_side_that_runs_a_changed_file_of_the_working_copy_is_refused(repository):
    pinned = f"import runpy\nrunpy.run_path({str(repository / 'lib/physics.py')!r})\n"
    Path("env.py").write_text(pinned + ENV)
    git("commit", "-qam", "Pinned")
    (repository / "lib/physics.py").write_text(COMPUTES)
    with pytest.raises(BadInput, match=r"physics\.py, which is outside its checkout"):
        bench.ab("env.py:Env", base="HEAD")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nowhere", "neither a folder nor a commit"),
        ("--output=x", "neither a folder nor a commit"),
        ("", "neither a folder nor a commit"),
        ("both", "both a folder and a git reference"),
    ],
)
def test_a_version_that_is_missing_or_ambiguous_is_refused(repository, tmp_path, name, message):
    git("branch", "both")
    Path("both").mkdir()
    with pytest.raises(BadInput, match=message):
        check_out(name, "--base", tmp_path / "copy")
