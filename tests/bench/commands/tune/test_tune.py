"""Complete runs of `tune`, from the settings to best.yaml."""

import logging
from pathlib import Path

import pytest
from click.testing import CliRunner

from rollbench.analysis.compare.time_to_target import learns_slower
from rollbench.bench import BadInput, RunFailed, load, render, tune
from rollbench.cli.main import cli
from rollbench.results.sweep import TimeToTarget
from tests import fakes
from tests.bench.commands.tune.simulated import LUCK, SimulatedRuntime, true_rate

pytestmark = pytest.mark.slow

LICENSED = f"{Path(__file__).with_name('envs.py')}:Licensed"
QUICK = {"backend": "serial", "hidden": 4, "device": "cpu", "learner_threads": 1}
QUICK |= {"seconds": 0.05, "repeats": 2, "batch_size": 256, "budget": 200}


def test_the_search_finds_the_fastest_setting_and_train_takes_the_file(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        runtime = SimulatedRuntime(patch)
        result = tune("Synthetic-v0", out=tmp_path / "tune", max_envs=256, **QUICK)
    best, fastest = result.best, true_rate("threads", 32)
    assert (best.settings["vectorization"], best.envs_per_actor) == ("threads", 32)
    assert max(point.envs_per_actor for point in result.points) > 32
    # The rate that is reported comes from new windows, not from the search's lucky one.
    searched = next(point for point in result.points if point.key == best.key)
    assert searched.repeats[0].samples_per_second == pytest.approx(LUCK * fastest)
    assert best.samples_per_second.values == pytest.approx([1.01 * fastest, 0.99 * fastest])
    assert result.gain.ratio == pytest.approx(fastest / true_rate("sync", 8))
    assert result.seconds == runtime.now
    assert "--vectorization threads" in render(load(tmp_path / "tune"), "answer")
    assert "finalist" in render(result, "csv") and "Final" in render(result, "html")
    brief = ["--max-steps=64", "--eval-episodes=1", f"--out={tmp_path / 'train'}"]
    done = CliRunner().invoke(cli, ["train", f"--config={tmp_path}/tune/best.yaml", *brief])
    assert done.exit_code == 0, done.output
    assert load(tmp_path / "train").config["vectorization"] == "threads"


def test_a_candidate_that_fails_is_recorded_and_passed_over():
    result = tune(LICENSED, env_kwargs={"most": 4}, **QUICK)
    assert "no licence is left" in result.points[0].error
    assert result.best.envs_per_actor <= 4 and result.gain is None
    assert "The defaults, 1 actor × 8 envs, did not work." in render(result, "answer")
    with pytest.raises(RunFailed, match=r"(?s)tried could run.*no licence is left"):
        tune(LICENSED, env_kwargs={"most": 4}, envs_per_actor=8, **QUICK)


def test_a_learner_that_is_the_limit_is_measured_with_its_whole_minibatch():
    network = f"{Path(__file__).with_name('networks.py')}:SlowSteps"
    held = {"envs_per_actor": 2, "vectorization": "sync", "rollout_length": 128, "budget": 60}
    result = tune("Synthetic-v0", network=network, **QUICK | held)
    repeats = [each for point in result.points + result.finalists for each in point.repeats]
    assert {each.trained / each.updates for each in repeats} == {256}


def test_an_interrupted_search_goes_on_with_what_it_had(tmp_path, caplog):
    def interrupt(record):
        if "final]" in record.getMessage() and record.levelno == logging.INFO:
            raise KeyboardInterrupt
        return True

    caplog.set_level(logging.INFO, "rollbench")
    caplog.handler.addFilter(interrupt)
    with pytest.raises(KeyboardInterrupt):
        tune("Synthetic-v0", out=tmp_path, envs_per_actor=[4, 8], **QUICK)
    caplog.handler.removeFilter(interrupt)
    before = load(tmp_path)
    with pytest.raises(BadInput, match="only --budget may change"):
        tune(**before.config, max_envs=8, out=tmp_path, resume=True)
    done = CliRunner().invoke(cli, ["tune", "--resume", f"--out={tmp_path}"])
    assert done.exit_code == 0, done.output
    after = load(tmp_path)
    assert (before.status, after.status) == ("interrupted", "complete")
    assert after.points[0].repeats[0] == before.points[0].repeats[0]
    assert after.limits["budget"] == 200 and after.seconds > before.seconds


def test_resuming_does_not_overwrite_an_edited_best_file(tmp_path, monkeypatch):
    SimulatedRuntime(monkeypatch)
    result = tune("Synthetic-v0", out=tmp_path, **QUICK)
    (best := tmp_path / "best.yaml").write_text(edited := best.read_text() + "epochs: 9\n")
    with pytest.raises(BadInput, match=r"best\.yaml"):
        tune(**result.config, out=tmp_path, resume=True)
    assert best.read_text() == edited


def test_with_a_target_the_winner_and_the_defaults_are_trained():
    brief = {"target_return": 15, "seeds": 2, "eval_every": 256, "eval_episodes": 2}
    result = tune("CartPole-v1", envs_per_actor=[1, 8], **QUICK | brief | {"max_steps": 1024})
    for each in (result.best, result.defaults):
        assert len(result.finalist(each).time_to_target.runs) == 2
    assert "the target" in render(result, "answer")


def test_a_winner_learns_slower_only_if_its_seeds_say_so():
    def trained(*seconds):
        runs = [fakes.training(seconds=each) for each in seconds]
        target = TimeToTarget(
            seconds=seconds[1], samples=1, policy_lag=0, missed_seeds=[], runs=runs
        )
        return fakes.point(1, 100, time_to_target=target)

    assert learns_slower(trained(5, 6, 7), trained(2, 3, 4))
    assert not learns_slower(trained(3, 6, 7), trained(2, 3, 4))
