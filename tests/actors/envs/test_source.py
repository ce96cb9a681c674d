"""An env loads from an id, a module or a file in any process, or is rejected with the reason."""

import pickle
import shutil
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest

from rollbench.actors.inspection.describing import describe_env
from rollbench.core.errors import BadInput
from tests.envs import Clock, counted_steps, named

USER_ENV = """
import gymnasium as gym
from beside_it import SIZE

class Mine(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (SIZE,))
    action_space = gym.spaces.Discrete(2)
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    (folder / "random.py").write_text(USER_ENV)  # named like a module of the standard library
    (folder / "beside_it.py").write_text("SIZE = 5")
    return folder


def shape_in_another_process(source):
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).make().observation_space.shape)"
    return subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(source)).strip()


def test_a_file_that_imports_its_neighbour_loads_in_any_process(project, monkeypatch):
    monkeypatch.chdir(project.parent)
    source = describe_env("my project/random.py:Mine", {}).source
    monkeypatch.chdir("/")
    assert shape_in_another_process(source) == b"(5,)"


def test_a_shipped_file_loads_where_the_original_does_not_exist(project):
    source = describe_env(f"{project}/random.py:Mine", {}).source.shipped()
    shutil.rmtree(project)
    assert shape_in_another_process(source) == b"(5,)"


def test_a_module_in_the_working_folder_can_register_the_id(tmp_path, monkeypatch):
    (tmp_path / "registers_one.py").write_text(
        "import gymnasium as gym\n"
        "gym.register('Mine-v0', 'gymnasium.envs.classic_control:PendulumEnv')"
    )
    monkeypatch.chdir(tmp_path)
    source = describe_env("registers_one:Mine-v0", {}).source
    monkeypatch.chdir("/")
    assert shape_in_another_process(source) == b"(3,)"


def test_an_id_that_only_the_caller_registered_travels(monkeypatch):
    spec = gym.envs.registration.EnvSpec("OnlyHere-v0", Clock)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert shape_in_another_process(describe_env(spec.id, {}).source) == b"(3,)"


def test_auto_is_native_where_there_is_a_native_env():
    assert describe_env("CartPole-v1", {}).vectorization == "native"
    assert describe_env("Pendulum-v1", {}).vectorization == "sync"


def test_describing_an_env_takes_no_step(tmp_path):
    describe_env(named("Clock"), {"count_in": str(tmp_path)})
    assert list(tmp_path.iterdir()) and counted_steps(tmp_path) == 0


@pytest.mark.parametrize(
    ("name", "kwargs", "vectorization", "message"),
    [
        ("CartPol-v1", {}, "auto", "CartPole"),
        ("missing.py:Env", {}, "auto", "there is no file missing.py"),
        ("env.py", {}, "auto", "env.py:Name"),
        (named("Nothing"), {}, "auto", "no class or function named 'Nothing'"),
        (named("named"), {"name": "x"}, "auto", "gave a str, not a gymnasium.Env"),
        ("no_such_module:X-v0", {}, "auto", "No module named 'no_such_module'"),
        ("Synthetic-v0", {"wiat_ms": 1}, "auto", "wiat_ms"),
        ("Pendulum-v1", {}, "native", "no native vector env"),
        (named("clocks"), {"mode": "NextStep"}, "sync", "use --vectorization native"),
    ],
)
def test_what_cannot_load_is_bad_input(name, kwargs, vectorization, message):
    with pytest.raises(BadInput, match=message):
        describe_env(name, kwargs, vectorization)


def test_synthetic_spends_its_cost_waiting_or_computing():
    def cost(**kwargs):
        env = describe_env("Synthetic-v0", {"episode_length": 3, **kwargs}).source.make()
        env.reset(seed=0)
        wall, cpu = time.perf_counter(), time.thread_time()
        ends = [env.step(np.zeros(4, np.float32))[3] for _ in range(3)]
        assert ends == [False, False, True]
        return time.perf_counter() - wall, time.thread_time() - cpu

    wall, cpu = cost(wait_ms=20)
    assert wall >= 0.06 > 2 * cpu
    assert cost(compute_ms=20)[1] >= 0.06
