"""Tests the whole pipeline with its learner on a GPU."""

import pytest

from rollbench.bench import sweep, train
from rollbench.core.process.gpus import gpu_names
from tests.envs import FIRST_LOOK_AT_TWO, counted_steps, named, witnessed

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.ray,
    pytest.mark.skipif(not gpu_names(), reason="needs an NVIDIA GPU"),
]


def test_the_learner_and_the_baseline_get_the_gpu_and_the_actors_do_not(tmp_path):
    kwargs = {"folder": str(tmp_path), "count_in": str(tmp_path)}
    result = sweep(named("Witness"), env_kwargs=kwargs, actors=2, repeats=2, seconds=0.3)
    (point,), (baseline,) = result.points, result.baselines
    for repeat in point.repeats + baseline.repeats:
        assert repeat.device.cuda_graph and repeat.device.gpu_memory_bytes > 0
    assert 0 < point.gpu_utilization < 1
    # The 9 further steps finish an episode, to look for an action mask.
    outside = result.survey.steps + FIRST_LOOK_AT_TWO + 9
    assert (point.ledger + baseline.ledger).collected + outside == counted_steps(tmp_path)
    actors = [e for e in witnessed(tmp_path) if e["environ"]["CUDA_VISIBLE_DEVICES"] == ""]
    assert len(actors) == 2 * 2 * 8 + 1  # The extra env is the survey's.
    assert not any(each["torch"] for each in actors)


@pytest.mark.parametrize(
    ("env", "algo", "target", "budget"),
    [("CartPole-v1", "ppo", 475, 300_000), ("Pendulum-v1", "sac", -200, 30_000)],
)
def test_it_learns_across_a_checkpoint(env, algo, target, budget, tmp_path):
    options = {"algo": algo, "device": "cuda", "out": tmp_path}
    train(env, max_steps=budget // 15, **options)
    result = train(env, max_steps=budget, target_return=target, resume=True, **options)
    assert result.training.reached_target and result.training.resumed_at
    assert result.training.device.device == "cuda"
