"""Each family of space is learned, to a return that no policy blind to the cue can reach."""

from pathlib import Path

import numpy as np
import pytest

from rollbench import bench
from rollbench.bench import load_policy, train
from tests.end_to_end.spaces import envs

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[3] / "examples"
PPO = {"batch_size": 256, "minibatch_size": 64, "learning_rate": 3e-3, "hidden": 32}
SAC = {
    **{"algo": "sac", "batch_size": 64, "samples_per_insert": 32, "prefill": 100},
    **{"learning_rate": 5e-3, "hidden": "32,32", "replay_capacity": 1000},
}
DQN = SAC | {"algo": "dqn", "epsilon": 0.8, "epsilon_alpha": 2}
NETWORKS = Path(__file__).with_name("networks.py")


def trained(env, out, **options):
    fixed = {"backend": "serial", "device": "cpu", "actors": 1, "eval_every": 10**6}
    result = train(env, out=out, learner_threads=1, **fixed, **options)
    return result.evaluation.mean_return


@pytest.mark.parametrize(
    ("name", "kwargs", "options", "least"),
    [
        ("Nested", {}, PPO | {"max_steps": 6000}, 0.95),
        ("Dials", {}, PPO | {"max_steps": 4000}, 0.95),
        ("Switches", {}, PPO | {"max_steps": 4000}, 0.95),
        ("Masked", {}, PPO | {"max_steps": 2000}, 0.95),
        ("Masked", {"in_info": True}, PPO | {"max_steps": 2000}, 0.95),
        ("Picture", {}, PPO | {"max_steps": 2000, "learning_rate": 1e-3}, 0.95),
        ("Picture", {"first": True}, PPO | {"max_steps": 2000, "learning_rate": 1e-3}, 0.95),
        ("Lopsided", {}, SAC | {"max_steps": 1200}, 0.8),
        ("Lopsided", {}, SAC | {"max_steps": 1200, "network": f"{NETWORKS}:Small"}, 0.8),
        ("Picture", {"box": True}, SAC | {"max_steps": 600, "learning_rate": 2e-3}, 0.4),
        ("Masked", {"in_info": True}, DQN | {"max_steps": 1200}, 0.95),
        ("Masked", {}, DQN | {"max_steps": 1200, "network": f"{NETWORKS}:Small"}, 0.95),
        ("Picture", {}, DQN | {"max_steps": 800, "learning_rate": 1e-3}, 0.95),
    ],
)
def test_a_quiz_is_learned_and_the_exported_policy_passes_it(
    name, kwargs, options, least, tmp_path
):
    assert trained(envs.named(name), tmp_path, env_kwargs=kwargs, **options) > least
    policy = load_policy(tmp_path / "policy.npz", options.get("network"))
    env, rewards = getattr(envs, name)(**kwargs), []
    for seed in range(40):
        rewards.append(env.step(policy(*env.reset(seed=seed)))[1])
    assert np.mean(rewards) > least - 0.05


def test_the_example_network_learns_the_example_env(tmp_path):
    network = f"{EXAMPLES}/forager_network.py:SetNetwork"
    options = PPO | {"network": network, "max_steps": 10_000}
    assert trained(f"{EXAMPLES}/forager.py:Forager", tmp_path, **options) > 0.65  # random: −0.1


def test_the_cnn_learns_in_bfloat16(tmp_path, monkeypatch):
    monkeypatch.setattr("rollbench.learner.compute.device.has_bf16", lambda device: True)
    options = PPO | {"max_steps": 2000, "learning_rate": 1e-3, "precision": "bf16"}
    assert trained(envs.named("Picture"), tmp_path, **options) > 0.95


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_only_a_policy_with_memory_recalls_a_cue(cell, tmp_path):
    quick = {"backend": "serial", "actors": 1, "hidden": 16, "batch_size": 256, "max_steps": 8000}
    quick |= {"learning_rate": 0.01, "sequence_length": 8, "eval_every": 10**6}
    scores = [
        bench.train(
            envs.named("Recall"), recurrent=each, out=tmp_path / str(each), **quick
        ).evaluation
        for each in (cell, None)
    ]
    assert scores[0].mean_return == 1 and scores[1].mean_return < 0.7
    policy = bench.load_policy(tmp_path / cell / "policy.npz")
    for cue in (0, 1, 0):
        policy.reset()
        assert [policy(obs) for obs in (cue, 2, 2, 2)][-1] == cue
