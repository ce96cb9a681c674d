"""Whole commands on simulators that are written in JAX or torch."""

import importlib.util

import pytest
import torch

from rollbench.actors.envs.on_jax import LIBRARIES
from rollbench.bench import sweep, train
from rollbench.bench.commands.check.check import check
from rollbench.bench.commands.sweep import run_sweep
from rollbench.bench.harness import first_look
from rollbench.config.settings import Settings
from rollbench.report import charts
from rollbench.report.views.sweep_answer import answer

pytestmark = pytest.mark.slow

TORCH, JAX = "tests/actors/stepping/torch_envs.py", "tests/actors/stepping/jax_envs.py"
BRIEFLY = {"backend": "serial", "repeats": 1, "seconds": 0.01, "epochs": 1}


def sizes(result):
    return [(point.actors, point.envs_per_actor, point.status) for point in result.points]


def test_a_default_sweep_varies_the_envs_up_to_the_lag_bound_and_keeps_the_points_that_fit():
    result = sweep(f"{TORCH}:Hungry", batch_size=512, **BRIEFLY)
    assert sizes(result) == [
        *((1, envs, "ok") for envs in (8, 16, 32)),
        *((1, envs, "failed") for envs in (64, 128)),
    ]
    assert result.points[3].error.startswith("64 envs do not fit in the memory of the env's device")
    small, medium, large = (point.env_memory_bytes for point in result.points[:3])
    assert large - medium == 2 * (medium - small) > 0  # every point's rollout has 512 samples
    assert "envs per actor (log scale)" in charts.throughput_svg(result)
    text = " ".join(answer(result))
    assert ("The knee is" in text or "still rising at 32 envs" in text) and "--actors" not in text


def test_a_services_limit_holds_for_the_counts_that_a_sweep_chooses():
    settings = Settings.parse({"env": f"{TORCH}:IsaacLike", "batch_size": 256, **BRIEFLY})
    assert sizes(run_sweep(settings, None, most_envs=3)) == [(1, 1, "ok"), (1, 2, "ok")]


def test_a_resumed_run_keeps_its_sizes(tmp_path):
    options = {"backend": "serial", "out": tmp_path, "eval_episodes": 2}
    train(f"{TORCH}:IsaacLike", actors=2, envs_per_actor=8, max_steps=2048, **options)
    resumed = train(f"{TORCH}:IsaacLike", max_steps=4096, resume=True, **options)
    assert (resumed.config["actors"], resumed.config["envs_per_actor"]) == ([2], [8])


def test_check_passes_a_torch_simulator_and_leaves_the_sizes_to_the_sweep():
    checkup = check(f"{TORCH}:IsaacLike", seconds=0.05)
    assert (checkup.findings, checkup.env_device) == ([], "cpu")
    assert checkup.next_command == f"rollbench sweep {TORCH}:IsaacLike"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_simulator_that_fails_on_the_gpu_stays_on_the_cpu(monkeypatch, caplog):
    monkeypatch.setattr(first_look, "gpu_names", lambda: ["a GPU that torch cannot use"])
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    checkup = check(f"{TORCH}:ManiSkillLike", seconds=0.05)
    assert (checkup.works, checkup.env_device) == (True, "cpu")
    assert "stays on the CPU" in caplog.text


def test_ppo_learns_on_a_torch_simulator():
    result = train(f"{TORCH}:IsaacLike", backend="serial", max_steps=50_000, eval_every=10**6)
    assert (result.config["actors"], result.config["envs_per_actor"]) == ([1], [64])
    assert result.evaluation.mean_return > -6.5  # standing still gives about -12


def test_a_batch_of_games_is_trained_by_self_play_and_scored_against_an_opponent():
    options = {"backend": "serial", "batch_size": 256, "max_steps": 1024, "eval_every": 512}
    run = train(f"{JAX}:CountingInPgx", eval_episodes=30, **options).training
    end = run.evaluation
    assert (end.opponent, end.wins + end.draws + end.losses) == ("random", 30)
    assert run.ledger.balanced and len(run.curve) > 1


@pytest.mark.parametrize(
    "env",
    [
        *("gymnax:Acrobot-v1", "brax:inverted_pendulum", "pgx:connect_four", "pgx:2048"),
        *("jumanji:Game2048-v1", "jumanji:Minesweeper-v0", "jumanji:Cleaner-v0", "luxai:s3"),
    ],
)
def test_a_real_env_of_each_jax_library_is_swept(env):
    library = env.partition(":")[0]
    if importlib.util.find_spec(LIBRARIES[library].partition(".")[0]) is None:
        pytest.skip(f"needs the {library} extra")
    (point,) = sweep(env, envs_per_actor=4, batch_size=64, **BRIEFLY).points
    assert (point.status, point.error) == ("ok", None)
    assert point.ledger.balanced and point.ledger.used > 0 and point.env_memory_bytes > 0
