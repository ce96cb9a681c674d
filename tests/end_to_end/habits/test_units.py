"""Every algorithm learns from observations in raw physical units as well as from scaled ones."""

from pathlib import Path

import numpy as np
import pytest

from rollbench.bench import load_policy
from rollbench.results import checkpoints
from tests.end_to_end.habits.ordinary import Gauge, named
from tests.end_to_end.habits.using import score, trained

OWN = Path(__file__).parents[2] / "algorithms" / "own.py"
COMMON = {"hidden": 32, "envs_per_actor": 8, "eval_episodes": 40, "eval_every": 10**6}
OFF_POLICY = COMMON | {"max_steps": 800, "prefill": 200, "batch_size": 64, "steps_per_update": 8}
OFF_POLICY |= {"learning_rate": 0.003, "samples_per_insert": 32, "gamma": 0.5, "n_step": 1}
ALGORITHMS = {
    "ppo": COMMON | {"max_steps": 2048, "batch_size": 128, "learning_rate": 0.01},
    "dqn": OFF_POLICY | {"algo": "dqn"},
    "sac": OFF_POLICY | {"algo": "sac"},
    "own": OFF_POLICY | {"algo": f"{OWN}:Q"},
}
UNITS = {
    "pascals": {"centre": 2e5, "spread": 300, "dtype": "float32"},
    "farads": {"centre": 5e-12, "spread": 1e-12, "dtype": "float32"},
    "a clock": {"centre": 1.8e9, "spread": 20, "dtype": "float64"},
    "a nested counter": {"centre": 3e12, "spread": 1000, "dtype": "int64", "nested": True},
}


def gauge(algo, units):
    return UNITS[units] | {"discrete": algo != "sac"}


@pytest.mark.parametrize(
    ("algo", "units"),
    [
        *(("dqn", units) for units in UNITS),
        *((algo, "a clock") for algo in ("ppo", "sac", "own")),
        ("ppo", "a nested counter"),
        ("sac", "pascals"),
    ],
)
def test_raw_units_are_learnt_and_the_saved_policy_reads_them(algo, units, tmp_path):
    kwargs = gauge(algo, units)
    assert score(named("Gauge"), env_kwargs=kwargs, out=tmp_path, **ALGORITHMS[algo]) > 4.8
    env, policy = Gauge(**kwargs), load_policy(tmp_path / "policy.npz")
    assert np.mean([env.step(policy(env.reset(seed=seed)[0]))[1] for seed in range(100)]) > 0.95


@pytest.mark.parametrize("algo", ["dqn", "sac"])
@pytest.mark.parametrize("prize", [1e-7, 1e7])
def test_rewards_in_raw_units_are_learnt(algo, prize):
    kwargs = gauge(algo, "pascals") | {"prize": prize}
    result = trained(named("Gauge"), env_kwargs=kwargs, **ALGORITHMS[algo] | {"max_steps": 1600})
    assert result.evaluation.mean_return > 4.7 * prize
    assert algo == "sac" or 0.5 < result.diagnostics[-1].values["q_value"] / prize < 2


def test_raw_units_are_not_learnt_without_normalising():
    options = ALGORITHMS["dqn"] | {"normalize": False}
    assert score(named("Gauge"), env_kwargs=gauge("dqn", "pascals"), **options) < 3.5


def test_the_replay_holds_raw_rows_and_the_statistics_are_resumed(tmp_path):
    options = ALGORITHMS["dqn"] | {"env_kwargs": gauge("dqn", "a clock"), "save_replay": True}
    trained(named("Gauge"), out=tmp_path, **options)
    held = checkpoints.load(tmp_path).table["rows"][:, :8].copy().view(np.float64)
    assert 1.8e9 - 20 <= held.min() < held.max() <= 1.8e9 + 20
    assert len(np.unique(held)) == len(held)
    assert score(named("Gauge"), out=tmp_path, resume=True, **options | {"max_steps": 850}) > 4.8
