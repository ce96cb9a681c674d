"""Tests whole runs on a GPU, with the learner, inference and the env using it."""

from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

if missing := [name for name in ("ray", "gymnasium") if find_spec(name) is None]:
    pytest.skip(f"whole runs need {' and '.join(missing)}", allow_module_level=True)

from rollbench.bench import sweep, train
from rollbench.bench.commands.check.check import check
from tests.actors.stepping.rollouts import assert_same, collected
from tests.envs import FIRST_LOOK_AT_TWO, counted_steps, named, witnessed

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.ray,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]

A2C = f"{Path(__file__).parents[2]}/examples/a2c.py:A2C"

ENV_ON_GPU = """
import gymnasium, torch
def make():
    on_gpu = lambda obs: torch.tensor(obs, device="cuda").mul(1).cpu().numpy()
    env = gymnasium.make("CartPole-v1")
    return gymnasium.wrappers.TransformObservation(env, on_gpu, env.observation_space)
"""


def test_the_learner_and_the_baseline_get_the_gpu_and_served_actors_import_no_torch(tmp_path):
    kwargs = {"folder": str(tmp_path), "count_in": str(tmp_path)}
    options = {"actors": 2, "repeats": 2, "seconds": 0.3, "inference": "central"}
    result = sweep(named("Witness"), env_kwargs=kwargs, **options)
    (point,), (baseline,) = result.points, result.baselines
    for repeat in point.repeats + baseline.repeats:
        assert repeat.device.cuda_graph and repeat.device.gpu_memory_bytes > 0
    assert 0 < point.gpu_utilization < 1
    assert all(repeat.roles["inference"].samples > 0 for repeat in point.repeats)
    # The 9 further steps finish an episode, to look for an action mask.
    outside = result.survey.steps + FIRST_LOOK_AT_TWO + 9
    assert (point.ledger + baseline.ledger).collected + outside == counted_steps(tmp_path)
    assert sum(not each["torch"] for each in witnessed(tmp_path)) >= 2 * 2 * 8


def test_an_env_that_needs_the_gpu_gets_it_in_the_check_the_actors_and_the_baseline(tmp_path):
    (file := tmp_path / "on_gpu.py").write_text(ENV_ON_GPU)
    check(f"{file}:make")
    result = sweep(f"{file}:make", actors=2, repeats=2, seconds=0.3, batch_size=256)
    assert [len(each.repeats) for each in result.points + result.baselines] == [2, 2]


def test_a_users_algorithm_trains_on_the_gpu_and_is_not_advised_to_get_one():
    (point,) = sweep(
        "CartPole-v1", algo=A2C, actors=2, repeats=2, seconds=0.3, baseline=False
    ).points
    assert point.repeats[-1].device.device == "cuda"
    assert "GPU" not in point.verdict.advice


@pytest.mark.parametrize(
    ("env", "algo", "target", "budget", "actors", "inference"),
    [
        ("CartPole-v1", "ppo", 475, 300_000, 2, "central"),
        ("CartPole-v1", "ppo", 475, 300_000, 1, "central"),  # a lone actor uses the GPU directly
        ("Pendulum-v1", "sac", -200, 30_000, 2, "actor"),
    ],
)
def test_it_learns_across_a_checkpoint(env, algo, target, budget, actors, inference, tmp_path):
    options = {"algo": algo, "actors": actors, "inference": inference, "device": "cuda"}
    train(env, max_steps=budget // 15, out=tmp_path, **options)
    result = train(
        env, max_steps=budget, target_return=target, resume=True, out=tmp_path, **options
    )
    assert result.training.reached_target and result.training.resumed_at
    assert result.training.device.device == "cuda"


def test_a_torch_simulators_rollout_on_the_gpu_equals_the_one_taken_step_by_step():
    env, kwargs = "tests.actors.stepping.torch_envs:IsaacLike", {"device": "cuda"}
    on_device, space = collected(env, env_kwargs=kwargs)
    assert_same(on_device, collected(env, False, env_kwargs=kwargs)[0], space)


def test_a_torch_simulator_is_moved_to_the_gpu_by_default():
    env = f"{Path(__file__).parents[1]}/actors/stepping/torch_envs.py:IsaacLike"
    (point,) = sweep(env, envs_per_actor=64, repeats=1, seconds=0.2, baseline=False).points
    assert (point.status, point.sizing.env_device) == ("ok", "cuda") and point.env_memory_bytes
