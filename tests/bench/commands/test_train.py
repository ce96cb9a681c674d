"""`train`: learning, checkpoints and resuming."""

import gymnasium as gym
import numpy as np
import pytest

from rollbench.bench import BadInput, load, load_policy, render, train
from rollbench.results import checkpoints
from rollbench.runtime.serial import SerialRuntime

SAC = {"algo": "sac", "batch_size": 16, "prefill": 64, "samples_per_insert": 8, "hidden": 8}
QUICK = {"backend": "serial", "eval_episodes": 2}


@pytest.mark.ray
def test_ppo_learns_cartpole_on_ray_and_the_exported_policy_balances_it(tmp_path):
    result = train("CartPole-v1", target_return=475, max_steps=300_000, out=tmp_path)
    assert result.evaluation.mean_return >= 475 and result.evaluation.episodes == 100
    assert result.samples <= 300_000 and result.training.ledger.balanced

    policy, env, steps = load_policy(tmp_path / "policy.npz"), gym.make("CartPole-v1"), 0
    for seed in range(5):
        obs, done = env.reset(seed=seed)[0], False
        while not done:
            obs, _, terminated, truncated, _ = env.step(policy(obs))
            steps, done = steps + 1, terminated or truncated
    assert steps > 5 * 300


@pytest.mark.ray
@pytest.mark.slow
def test_sac_learns_pendulum_on_ray():
    result = train("Pendulum-v1", algo="sac", target_return=-250, max_steps=40_000, hidden="64,64")
    assert result.evaluation.mean_return >= -250


def test_ppo_learns_cartpole_with_prioritized_reuse():
    result = train(
        "CartPole-v1", backend="serial", max_uses=3, target_return=475, max_steps=200_000
    )
    assert result.training.reached_target and result.training.samples_per_insert > 1.8


@pytest.mark.parametrize("options", [SAC, {"batch_size": 64}])
def test_an_interrupted_run_carries_on_from_its_checkpoint(options, tmp_path, monkeypatch, caplog):
    options = options | QUICK | {"max_steps": 2000, "out": tmp_path, "checkpoint_seconds": 1e-9}
    real, starts = SerialRuntime.run, []

    def run(self, job, task, watch):
        starts.append(job.build_learner().state())

        def interrupting(progress):
            watch(progress)
            if len(starts) == 1 and progress.learner.totals.used > 1500:
                raise KeyboardInterrupt

        return real(self, job, task, interrupting)

    monkeypatch.setattr(SerialRuntime, "run", run)
    with pytest.raises(KeyboardInterrupt):
        train("Pendulum-v1", **options)
    saved = checkpoints.load(tmp_path)
    assert (load(tmp_path).status, load(tmp_path).samples) == (
        "interrupted",
        saved.counters.samples,
    )

    with caplog.at_level("INFO", "rollbench"):
        training = train("Pendulum-v1", resume=True, **options).training
    assert starts[1].keys() == saved.learner.keys()
    assert all(np.array_equal(starts[1][name], each) for name, each in saved.learner.items())
    assert not all(np.array_equal(starts[0][name], each) for name, each in saved.learner.items())
    assert training.resumed_at == saved.counters.samples > 1500
    assert training.samples >= 2000 > 1000 > training.ledger.used
    assert training.updates > saved.counters.updates
    assert ("refills" in caplog.text) == ("algo" in options)

    assert train("Pendulum-v1", resume=True, **options).training == training
    assert len(starts) == 2


def test_a_higher_target_is_not_reached_just_because_the_old_one_was(tmp_path, monkeypatch):
    options = QUICK | {"batch_size": 64, "eval_every": 64, "out": tmp_path}
    assert train("CartPole-v1", target_return=1, **options).training.reached_target

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(SerialRuntime, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train("CartPole-v1", target_return=501, resume=True, **options)
    assert "The target of 501 was not reached" in render(load(tmp_path))


def test_a_damaged_or_missing_checkpoint_is_named(tmp_path):
    options = QUICK | {"batch_size": 64, "out": tmp_path}
    train("CartPole-v1", max_steps=64, **options)
    file = tmp_path / "checkpoint.npz"
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(BadInput, match="cannot read the checkpoint"):
        train("CartPole-v1", max_steps=128, resume=True, **options)
    file.unlink()
    with pytest.raises(BadInput, match="is missing"):
        train("CartPole-v1", max_steps=128, resume=True, **options)
    assert load(tmp_path).status == "complete"


def test_a_score_is_never_shown_beside_another_policy(tmp_path, monkeypatch):
    options = QUICK | {"batch_size": 64, "eval_every": 256, "out": tmp_path}
    first = train("CartPole-v1", max_steps=128, **options)
    save = checkpoints.save

    def interrupting(checkpoint, *where):
        if checkpoint.counters.samples > first.samples:  # a kill here must find no score on disk
            assert load(tmp_path).evaluation is None
        save(checkpoint, *where)
        if checkpoint.counters.samples > 300:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "save", interrupting)
    with pytest.raises(KeyboardInterrupt):
        train("CartPole-v1", max_steps=9999, resume=True, checkpoint_seconds=1e-9, **options)
    result = load(tmp_path)
    assert result.samples == checkpoints.load(tmp_path).counters.samples > 300
    assert result.evaluation is result.training is None
    assert [each.samples for each in result.curve] == [128, 256]
    assert "no score of its own. At 256 samples" in render(result)
    assert "mean return</text>" in (tmp_path / "report.html").read_text()


def test_a_saved_table_is_taken_up_whole_and_needs_no_refill(tmp_path, caplog):
    options = SAC | QUICK | {"prefill": 400, "save_replay": True, "out": tmp_path}
    train("Pendulum-v1", max_steps=500, **options)
    before = checkpoints.load(tmp_path)
    with caplog.at_level("INFO", "rollbench"):
        training = train("Pendulum-v1", max_steps=700, resume=True, **options).training
    rows, held = checkpoints.load(tmp_path).table["rows"], len(before.table["rows"])
    assert held >= 500 and np.array_equal(rows[:held], before.table["rows"])
    assert len(rows) == held + training.ledger.used < held + 400
    assert training.samples_per_insert == pytest.approx(8, rel=0.3)
    assert "with the saved replay" in caplog.text


def test_a_table_too_large_to_save_is_refused_first(monkeypatch):
    monkeypatch.setattr("rollbench.bench.commands.train._TABLE_COPIES", 10**9)
    with pytest.raises(BadInput, match=r"--save-replay needs room .* would fit"):
        train("Pendulum-v1", save_replay=True, **SAC, **QUICK)
