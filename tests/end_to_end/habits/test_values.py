"""The values that an env returns are counted correctly or rejected, whatever its API."""

import logging

import numpy as np
import pytest

from rollbench.bench import load_policy, sweep
from rollbench.bench.harness import narration
from rollbench.core.errors import BadInput, RunFailed
from rollbench.report.views.training import answer
from tests.end_to_end.habits.simulators import Nests, named
from tests.end_to_end.habits.using import SMALL, collected, planned, score, trained


@pytest.mark.parametrize(
    ("kwargs", "samples", "warned"),
    [
        ({"mode": "same"}, 24, False),
        ({"mode": "same", "final": False}, 24, True),
        ({"mode": "next"}, 18, False),
    ],
)
def test_an_undeclared_autoreset_is_found_by_stepping(kwargs, samples, warned, caplog):
    rollout = collected("Undeclared", env_kwargs=kwargs).rollout
    assert rollout.obs[:, 0].tolist() == [0, 1, 2] * (samples // 3)
    assert ("time limit" in caplog.text) == warned


def test_an_autoreset_that_stepping_does_not_show_must_be_stated():
    kwargs = {"mode": "next", "mute": True}
    with pytest.raises(BadInput, match="--autoreset"):
        planned("Undeclared", env_kwargs=kwargs)
    assert len(collected("Undeclared", env_kwargs=kwargs, autoreset="next-step").rollout) == 18


def test_the_old_api_is_seeded_and_its_time_limit_is_no_termination():
    rollout = collected("Unported", envs_per_actor=4).rollout
    assert rollout.obs[:, 0].tolist() == [0, 1, 2, 3, 4, 5] * 8
    assert len(set(rollout.obs[:, 1])) > 1
    assert (rollout.last.sum(), rollout.terminated.sum()) == (8, 0)


def test_a_bare_observation_of_two_numbers_is_not_taken_for_a_pair():
    assert collected("HalfPorted").rollout.obs[0].tolist() == [0, 5]


@pytest.mark.parametrize("how", ["sync", "threads", "async"])
def test_one_element_arrays_lists_and_ragged_infos_are_accepted(how):
    episodes = collected("InArrays", vectorization=how).episodes
    assert (episodes.count, episodes.total_return) == (4, 24)


def test_a_cast_that_loses_values_is_refused_at_the_start():
    with pytest.raises(BadInput, match=r"observation's level holds 300\.7.*uint8"):
        planned("Rounded")


@pytest.mark.parametrize(
    ("value", "complaint"), [([300.7], r"holds 300\.7"), ([1, 2], r"has the shape \(2,\)")]
)
def test_a_misfit_in_mid_run_names_the_actor_env_step_and_leaf(value, complaint):
    with pytest.raises(RunFailed, match=f"actor 0, env 0, step 9: .*'s level {complaint}"):
        collected("Rounded", env_kwargs={"after": 10, "value": value})


def test_small_codes_in_bytes_are_learnt_as_those_in_int16_are(tmp_path):
    options = {"hidden": 32, "batch_size": 256, "max_steps": 6144, "learning_rate": 0.02}
    options |= {"envs_per_actor": 8, "eval_episodes": 100}
    as_bytes = score("Cue", out=tmp_path, **options)
    assert as_bytes == score("Cue", env_kwargs={"dtype": "int16"}, **options) > 0.7
    codes = np.random.default_rng(0).integers(4, size=(200, 9)).astype(np.uint8)
    policy = load_policy(tmp_path / "policy.npz")
    assert np.mean([policy(each) == each[0] for each in codes]) > 0.65
    assert score("Cue", out=tmp_path, resume=True, **options | {"max_steps": 6400}) > 0.7


@pytest.mark.parametrize("mixed", [False, True])
def test_nested_actions_are_learnt_and_a_saved_policy_gives_them(mixed, tmp_path):
    options = {"max_steps": 2048, "learning_rate": 0.01}
    assert score("Nests", env_kwargs={"mixed": mixed}, out=tmp_path, **options) == 6
    action = load_policy(tmp_path / "policy.npz")(np.float32([1, 0]))
    assert Nests(mixed).action_space.contains(action) and action["gear"] == 3


def test_an_endless_episode_shows_progress_and_is_said_to_be_cut(caplog, monkeypatch):
    monkeypatch.setattr(narration, "_QUIET_SECONDS", 0)
    caplog.set_level(logging.INFO, "rollbench")
    options = {"envs_per_actor": 1, "eval_episodes": 1, "eval_episode_steps": 300}
    result = trained("Endless", env_kwargs={"sleep": 0.004}, **options)
    assert (result.evaluation.mean_return, result.evaluation.cut) == (300, 1)
    assert "Evaluating: 0 of 1 episodes" in caplog.text
    assert "cut off at 300 steps" in " ".join(answer(result))


@pytest.mark.parametrize("how", ["sync", "threads"])
def test_a_sample_is_a_living_agents_step(how):
    hand_off = collected("Relay", vectorization=how, envs_per_actor=1, rollout_length=4)
    rollout = hand_off.rollout
    steps_and_agents = [[0, 0], [1, 0], [0, 1], [1, 1], [2, 1], [3, 1], [2, 2], [3, 2]]
    assert rollout.obs.tolist() == steps_and_agents
    assert rollout.rewards.tolist() == [1, 1, 2, 2, 2, 2, 4, 4]
    assert (
        rollout.last.nonzero()[0].tolist() == rollout.terminated.nonzero()[0].tolist() == [1, 5, 7]
    )
    assert (hand_off.episodes.count, hand_off.episodes.total_return) == (1, pytest.approx(6))


def test_several_agents_get_env_steps_beside_samples_and_the_mean_agents_return():
    assert score("Relay") == pytest.approx(6)
    (point,) = sweep(named("Relay"), **SMALL, batch_size=96, seconds=0.1, repeats=1).points
    assert point.samples_per_second.median == pytest.approx(2 * point.env_steps_per_second.median)
    assert point.ledger.balanced


def test_agents_with_unequal_spaces_are_told_how_to_pad():
    with pytest.raises(BadInput, match="supersuit:pad_observations_v0"):
        planned("Relay", env_kwargs={"odd": True})
