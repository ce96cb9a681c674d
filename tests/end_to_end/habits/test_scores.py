"""Evaluation scores the task that is being trained on, acting as the saved policy will."""

import numpy as np
import pytest

from rollbench.bench import load_policy, render
from rollbench.core.errors import BadInput
from tests import needs
from tests.end_to_end.habits.ordinary import BLANK, named
from tests.end_to_end.habits.using import collected, score, trained, training_returns


def said(result):
    return " ".join(render(result).split())


@pytest.mark.parametrize("env", ["Hardening", "HardeningBatch"])
def test_a_target_is_not_reached_on_the_easy_start_of_a_curriculum(env):
    result = trained(named(env), target_return=9, eval_every=250, max_steps=600)
    assert [each.mean_return for each in result.curve] == [5, 5, 5]
    assert result.training.reached_target is False


@pytest.mark.parametrize(("actors", "envs"), [(1, 8), (4, 1), (2, 32)])
def test_a_list_of_problems_is_scored_whole(actors, envs):
    options = {"actors": actors, "envs_per_actor": envs, "batch_size": 256, "eval_episodes": 100}
    assert score(named("Syllabus"), **options) == pytest.approx(12, abs=0.2)


def test_a_list_that_is_longer_than_an_evaluation_is_played_on_or_said_to_be_unfinished():
    options = {"envs_per_actor": 8, "eval_episodes": 100}
    longer = trained(named("Syllabus"), env_kwargs={"problems": 300}, target_return=200, **options)
    assert longer.evaluation.mean_return == pytest.approx(149.5, abs=15)
    assert not longer.training.reached_target
    endless = trained(named("Syllabus"), env_kwargs={"problems": 10**6}, **options)
    assert (endless.evaluation.acting, endless.evaluation.episodes) == ("greedy", 1000)
    assert "have not covered it" in said(endless)


def test_a_game_with_long_lives_is_scored_whole_and_once():
    options = {"batch_size": 8, "max_steps": 8, "rollout_length": 1, "envs_per_actor": 8}
    result = trained(named("arcade"), eval_episodes=16, **options)
    assert (result.evaluation.greedy_return, result.evaluation.sampled_return) == (450, 450)
    assert result.training.evaluation_steps <= 8 * 9 * (1 + 3 + 3)


@pytest.mark.parametrize(
    ("env", "options", "seen"),
    [
        ("arcade", {}, 3),
        ("arcade", {"vectorization": "threads"}, 3),
        ("arcade", {"batch_size": 8, "max_steps": 8, "rollout_length": 4, "eval_episodes": 12}, 3),
        ("vector_of", {"env_kwargs": {"name": "arcade"}}, 3),
        ("vector_of", {"env_kwargs": {"name": "arcade", "mode": "NextStep"}}, 3),
        ("vec_env_of", {"env_kwargs": {"name": "arcade"}}, 3),
        ("scaled_arcade", {}, 4.5),
    ],
)
def test_the_games_own_score_is_reported_and_is_what_a_target_means(env, options, seen):
    if env == "vec_env_of":
        needs.module("stable_baselines3")
    result = trained(named(env), target_return=400, **options)
    assert (result.evaluation.mean_return, result.evaluation.learner_return) == (450, seen)
    assert result.training.reached_target
    assert f"The learner sees a return of {seen:.1f} " in said(result)


@pytest.mark.slow
def test_envpools_clipped_lives_are_scored_as_whole_games():
    needs.module("envpool")
    kwargs = {"episodic_life": True, "reward_clip": True, "img_height": 8, "img_width": 8}
    options = {"env_kwargs": kwargs, "max_steps": 1600, "batch_size": 800, "eval_episodes": 2}
    evaluation = trained("envpool:SpaceInvaders-v5", learning_rate=1e-9, **options).evaluation
    # A game has three lives, and an invader is worth at least 5.
    assert evaluation.mean_return >= 3 * 5 * evaluation.learner_return > 0


def test_episodes_that_end_above_the_recorder_are_not_taken_for_lives():
    evaluation = trained(named("Fragile")).evaluation
    assert (evaluation.mean_return, evaluation.learner_return) == (250, None)


def test_a_policy_that_must_draw_its_actions_is_scored_and_saved_that_way(tmp_path):
    result = trained(named("Penalties"), eval_episodes=200, out=tmp_path)
    assert (result.evaluation.acting, result.evaluation.greedy_return) == ("sampled", 0)
    assert result.evaluation.mean_return == pytest.approx(4.5, abs=0.4)
    assert "draws its actions at random" in said(result)

    def shots(**how):
        policy = load_policy(tmp_path / "policy.npz", **how)
        return [policy(BLANK) for _ in range(400)]

    assert np.mean(np.diff(shots(seed=0)) != 0) == pytest.approx(0.5, abs=0.1)
    assert shots(seed=1) == shots(seed=1) != shots(seed=2)
    assert len(set(shots(acting="greedy"))) == 1
    with pytest.raises(BadInput, match="'greedy' or 'sampled'"):
        shots(acting="best")


@pytest.mark.parametrize("how", ["sync", "threads"])
def test_a_finished_agent_that_stays_listed_gives_no_samples(how):
    options = {"env_kwargs": {"stays_listed": True}, "vectorization": how}
    hand_off = collected(named("Team"), **options)
    assert hand_off.samples == hand_off.episodes.count * (6 + 1) == 28


@pytest.mark.parametrize(
    "kwargs", [{}, {"stays_listed": True}, {"length": 60}], ids=["gone", "listed", "much later"]
)
def test_a_reward_after_an_agent_is_done_is_scored_and_learnt_from(kwargs):
    options = {"max_steps": 1500 * kwargs.get("length", 6) // 3, "learning_rate": 0.01}
    options |= {"envs_per_actor": 8, "batch_size": 128, "rollout_length": 8, "max_policy_lag": 1}
    result = trained(named("Team"), env_kwargs={"paid_later": True, **kwargs}, **options)
    assert result.evaluation.mean_return == 4  # the mean of the runner's 8 and the keeper's 0
    assert training_returns(result)[-1] > 3
    assert result.training.ledger.balanced and not result.training.ledger.dropped
