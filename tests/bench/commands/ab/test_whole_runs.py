"""Runs `ab` end to end on changes that are easy to miss, but far larger than the noise."""

import logging

import pytest

from rollbench import bench
from tests.bench.commands.ab.projects import commit, git, installed, write

pytestmark = pytest.mark.slow

ENV = """
import os, subprocess, sys, time
import gymnasium as gym
import numpy as np

class Env(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2)

    def __init__(self):
        self.count = 0
        {start}

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {{}}

    def step(self, action):
        self.count += 1
        {step}
        return np.zeros(2, np.float32), 0.0, self.count % {length} == 0, False, {{}}
"""
WAIT = "import time\ndef work():\n    time.sleep({})\n"
NETWORK = """
import time
import torch

class Net(torch.nn.Linear):
    def __init__(self, shape):
        super().__init__(shape[0], 4)

    def forward(self, x):
        time.sleep({})
        return super().forward(x)
"""


def env(step, start="", length=5):
    return ENV.format(step=step, start=start, length=length)


def test_a_slower_child_process_of_an_installed_package_is_caught(top, tmp_path, monkeypatch):
    serve = "import sys, sim\\nfor _ in sys.stdin: print(sim.work(), flush=True)"
    start = f"self.child = subprocess.Popen([sys.executable, '-c', '{serve}'], -1, None, -1, -1)"
    step = "os.write(self.child.stdin.fileno(), b'\\n'); self.child.stdout.readline()"
    commit(top, {"env.py": env(step, start), "src/sim/__init__.py": WAIT.format(0.002)})
    write(top, {"src/sim/__init__.py": WAIT.format(0.03)})
    site = tmp_path / "site-packages"
    installed(site, "sim", {"sim/__init__.py": WAIT.format(0.002)}, origin=top)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.syspath_prepend(site)
    result = bench.ab("env.py:Env", base="HEAD", budget=5, envs_per_actor=1)
    assert result.change == "slower" and result.ratio < 0.6


def test_a_slower_network_is_caught_with_progress_although_no_episode_ends(top, caplog):
    commit(top, {"env.py": env("", length=10**9), "net.py": NETWORK.format(0.005)})
    write(top, {"net.py": NETWORK.format(0.03)})
    with caplog.at_level(logging.DEBUG, "rollbench"):
        result = bench.ab("env.py:Env", base="HEAD", network="net.py:Net", budget=11)
    assert (result.scope, result.change) == ("env", "slower")
    assert not any("episode" in warning for warning in result.warnings)
    assert any("NEW ÷ BASE is 0." in message for message in caplog.messages)


def test_a_pause_that_never_came_is_not_called_no_change(top):
    commit(top, {"env.py": env("time.sleep(0.002)")})
    pause = "time.sleep(0.002)\n        if self.count % 3000 == 0:\n            time.sleep(5)"
    write(top, {"env.py": env(pause)})
    result = bench.ab("env.py:Env", base="HEAD", budget=3, threshold=0.45)
    assert (result.change, result.unexercised) == ("inconclusive", {"env.py": [20]})
    assert result.seconds >= 3 and 0 < result.longest_launch < 3000
    warning = f"not seen to run in {result.longest_launch:,} steps of each env"
    assert warning in bench.render(result, "markdown")


def test_a_harmless_edit_passes_with_ignored_data_and_a_submodule(top, tmp_path):
    commit(tmp_path / "engine", {"physics.py": WAIT.format(0.004)})
    start = "from engine.physics import work; self.work = work"
    step = "self.work(); time.sleep(0.004 if os.path.exists('level.dat') else 0)"
    commit(top, {"env.py": env(step, start), ".gitignore": "*.dat", "level.dat": ""})
    git("submodule", "-q", "add", tmp_path / "engine")
    git("commit", "-qm", "Submodule")
    write(top, {"env.py": env(f"{step}; self.last = action", start), "README.md": "New."})
    git("add", ".")
    result = bench.ab("env.py:Env", base="HEAD", budget=5, threshold=0.4)
    assert (result.change, result.changed_files, result.unexercised) == (
        "no change",
        ["env.py"],
        {},
    )


def test_an_env_that_paces_itself_has_its_true_rate(top):
    step = "self.due += 0.05; time.sleep(max(0, self.due - time.monotonic()))"
    commit(top, {"env.py": env(step, "self.due = time.monotonic()")})
    result = bench.ab("env.py:Env", base="HEAD", budget=2)
    assert result.paced
    assert list(result.base.user_code) == ["env.py"] and result.base.user_code == result.user_code
    for side in (result.base, result.new):
        assert side.samples_per_second.median == pytest.approx(20, rel=0.25)
