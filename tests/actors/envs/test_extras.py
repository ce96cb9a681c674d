"""The optional simulators: Atari, EnvPool, gymnax and MuJoCo."""

import importlib.util
import shlex
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from rollbench.actors.envs.on_jax import LIBRARIES
from rollbench.actors.envs.source import EnvSource
from rollbench.actors.inspection.describing import describe_env
from rollbench.bench import sweep
from rollbench.core.errors import BadInput
from tests import needs
from tests.jobs import job

EXTRAS = [
    ("HalfCheetah-v5", "mujoco", "mujoco"),
    ("ALE/Pong-v5", "ale_py", "atari"),
    ("envpool:Pendulum-v1", "envpool", "envpool"),
]


def need(module):
    if not importlib.util.find_spec(module):
        needs.missing(f"needs {module}: make install EXTRAS=dev,atari,envpool,mujoco")


@pytest.mark.parametrize(
    ("env", "module", "extra"),
    [*EXTRAS, *((f"{library}:any", module, library) for library, module in LIBRARIES.items())],
)
def test_a_missing_simulator_gets_a_command_that_installs_its_extras_packages(
    env, module, extra, monkeypatch
):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(BadInput, match="pip install") as refusal:
        describe_env(env, {})
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    packages = shlex.split(str(refusal.value).partition("pip install")[2])
    assert packages == project["optional-dependencies"][extra]


@pytest.mark.parametrize(("env", "module", "extra"), EXTRAS)
def test_each_extra_runs_a_sweep_and_frames_are_apart_from_samples(env, module, extra):
    need(module)
    options = {"batch_size": 16, "envs_per_actor": 2, "rollout_length": 8, "epochs": 1}
    result = sweep(env, backend="serial", actors=1, repeats=1, seconds=0.01, **options)
    (repeat,) = result.points[0].repeats
    assert repeat.ledger.collected == repeat.ledger.used
    assert repeat.trained == 16 * repeat.updates
    assert result.frames_per_sample == (4 if extra == "atari" else 1)


@pytest.mark.parametrize("vectorization", ["native", "sync"])
def test_atari_gets_the_standard_preprocessing(vectorization):
    need("ale_py")
    (seen,) = describe_env("ALE/Pong-v5", {}, vectorization).spaces.observations.parts
    assert (seen.shape, seen.dtype, seen.kind) == ((4, 84, 84), "uint8", "image")


@pytest.mark.parametrize(
    ("vectorization", "kwargs", "served"),
    [("sync", {}, False), ("native", {}, False), ("native", {"use_fire_reset": True}, True)],
)
def test_an_atari_reset_presses_fire_only_if_asked_to(vectorization, kwargs, served):
    """Breakout serves its ball at FIRE, and a paddle that stays still then loses a life."""
    need("ale_py")
    source = EnvSource.resolve("ALE/Breakout-v5", kwargs)
    native = vectorization == "native"
    with closing(source.make_native(1) if native else SyncVectorEnv([source.make])) as envs:
        envs.reset(seed=0)
        lives = [envs.step(np.zeros(1, int))[-1]["lives"][0] for _ in range(100)]
    assert (lives[-1] < lives[0]) == served


def test_envpools_seeds_repeat_and_differ_between_envs():
    need("envpool")

    def first_obs(actor):
        with closing(job("envpool:Pendulum-v1", rollout_length=1).build_collector(actor)) as each:
            return each.collect().rollout.obs

    assert np.array_equal(first_obs(0), first_obs(0))
    assert len(np.unique(np.concatenate([first_obs(0), first_obs(1)]), axis=0)) == 4


@pytest.mark.parametrize(
    ("env", "module"), [("envpool:Pendlum-v1", "envpool"), ("ALE/Pnog-v5", "ale_py")]
)
def test_a_mistyped_id_gets_the_nearest(env, module):
    need(module)
    with pytest.raises(BadInput, match=r"Pendulum|Pong"):
        describe_env(env, {})
