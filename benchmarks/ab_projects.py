"""Small git projects for the benchmark of `ab`, each with a commit and an uncommitted edit.

The edits plant a slowdown in the env of particles.py, in a child process that imports through
PYTHONPATH, in a package installed with pip, in a ResNet, or in examples/a2c.py.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from timeit import timeit

from benchmarks import particles

_PARTICLES = Path(particles.__file__).read_text()
_A2C = (Path(__file__).parents[1] / "examples/a2c.py").read_text()

_IN_A_CHILD = '''
import subprocess
import sys

import gymnasium as gym
import numpy as np

SERVE = """
import sys
from simulator.particles import Particles
env = Particles()
env.reset(seed=0)
for line in sys.stdin:
    over = env.step(int(line))[3]
    if over:
        env.reset()
    print(int(over), flush=True)
"""

class Remote(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (4,)), gym.spaces.Discrete(2)

    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.child = subprocess.Popen([sys.executable, "-c", SERVE], text=True, **pipes)

    def reset(self, *, seed=None, options=None):
        return np.zeros(4, np.float32), {}

    def step(self, action):
        print(int(action), file=self.child.stdin, flush=True)
        return np.zeros(4, np.float32), 0.0, False, bool(int(self.child.stdout.readline())), {}

    def close(self):
        self.child.communicate()
'''
_PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "simulator"
version = "1"
"""
_PIXELS = """
import gymnasium as gym
import numpy as np

class Pixels(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8)
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 500
        return self.np_random.integers(0, 256, (64, 64, 3), np.uint8), {}

    def step(self, action):
        self.left -= 1
        return self.np_random.integers(0, 256, (64, 64, 3), np.uint8), 0.0, False, not self.left, {}
"""
_RESNET = """
from torch import nn

BLOCKS = 6

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        layers = [[nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()] for _ in "ab"]
        self.layers = nn.Sequential(*layers[0], *layers[1])

    def forward(self, x):
        return x + self.layers(x)

def resnet(shape):
    blocks = [Block() for _ in range(BLOCKS)]
    stem = nn.Conv2d(shape[0], 32, 3, stride=2, padding=1)
    return nn.Sequential(stem, *blocks, nn.AdaptiveAvgPool2d(2), nn.Flatten())
"""


@dataclass(frozen=True)
class Project:
    files: dict[str, str]
    arguments: list[str]  # The arguments of `rollbench ab`, without `--base`.
    # The edit is a file name, a text in that file, and the text that replaces it.
    edit: tuple[str, str, str] | None = None
    culprit: str | None = None  # The function that the profile should name.
    # This function prepares the project's folder, and returns the path to put in PYTHONPATH.
    install: Callable[[Path], Path] | None = None

    def write(self, folder: Path) -> dict[str, str]:
        """Write the git repository to `folder`, and return the environment variables for `ab`."""
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        git = ["git", "-C", folder, "-c", "user.name=rollbench", "-c", "user.email="]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Base"]):
            subprocess.run([*git, *arguments], check=True)
        if self.edit:
            name, old, new = self.edit
            assert old in self.files[name]
            (folder / name).write_text(self.files[name].replace(old, new))
        return {"PYTHONPATH": str(self.install(folder))} if self.install else {}


def identical() -> Project:
    return Project({"particles.py": _PARTICLES}, ["particles.py:Particles"])


def harmless() -> Project:
    edit = "particles.py", "self._left -= 1", "self._left = self._left - 1"
    return Project({"particles.py": _PARTICLES}, ["particles.py:Particles"], edit)


def slower_env(extra: float) -> Project:
    files, edit = {"particles.py": _PARTICLES}, ("particles.py", *_more_checks(extra))
    return Project(files, ["particles.py:Particles"], edit, "collide (particles.py)")


def slower_child() -> Project:
    """Slow down a simulator that only the env's child process imports, through PYTHONPATH."""
    files = {"remote.py": _IN_A_CHILD, "src/simulator/particles.py": _PARTICLES}
    edit = "src/simulator/particles.py", *_more_checks(0.3)
    return Project(files, ["remote.py:Remote"], edit, install=lambda folder: folder / "src")


def slower_package() -> Project:
    files = {
        "pyproject.toml": _PYPROJECT,
        "src/simulator/__init__.py": "",
        "src/simulator/particles.py": _PARTICLES,
    }
    edit = "src/simulator/particles.py", *_more_checks(0.2)
    arguments = ["simulator.particles:Particles"]
    return Project(files, arguments, edit, "collide (particles.py)", _pip_install)


def slower_network() -> Project:
    files, edit = {"pixels.py": _PIXELS, "net.py": _RESNET}, ("net.py", "= 6", "= 7")
    arguments = ["pixels.py:Pixels", "--network", "net.py:resnet"]
    return Project(files, arguments, edit, "Block.forward (net.py)")


def slower_algorithm() -> Project:
    """Slow down the A2C example by computing its advantages eight times."""
    once = "advantages = self.advantages(batch, values)"
    edit = "a2c.py", once, f"for _ in range(8):\n                {once}"
    arguments = ["CartPole-v1", "--algo", "a2c.py:A2C"]
    return Project({"a2c.py": _A2C}, arguments, edit, "A2C.advantages (a2c.py)")


def _pip_install(folder: Path) -> Path:
    target = folder.parent / "site-packages"
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", f"--target={target}"]
    command = [sys.executable, "-m", "pip", "install", *options, folder]
    subprocess.run(command, check=True, capture_output=True)
    return target


def _more_checks(extra: float) -> tuple[str, str]:
    """Return the edit that adds the fraction `extra` to the env's work, as collision checks."""
    checks = round(particles.CHECKS * (1 + extra / _share_of_collide()))
    return f"CHECKS = {particles.CHECKS}", f"CHECKS = {checks}"


@cache
def _share_of_collide() -> float:
    """Return the fraction of the env's time, resets included, that is spent in `collide`."""
    env = particles.Particles()
    env.reset(seed=0)

    def share() -> float:
        step, reset, collide = (
            timeit(work, timer=time.thread_time, number=1)
            for work in (lambda: env.step(0), env.reset, lambda: particles.collide(env._balls))
        )
        return collide / (step + reset / 90)

    return median(share() for _ in range(300))
