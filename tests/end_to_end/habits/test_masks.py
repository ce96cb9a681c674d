"""The policy obeys an action mask, whichever way the env provides it."""

import pytest

from rollbench.bench import load_policy
from rollbench.bench.commands.check.check import check
from rollbench.core.errors import BadInput, RunFailed
from tests import needs
from tests.end_to_end.habits.ordinary import BerthsByMethod, named
from tests.end_to_end.habits.using import collected, score, trained, training_returns

DQN = {"algo": "dqn", "prefill": 32}


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("BerthsByMethod", {}),
        ("BerthsByMethod", DQN),
        ("BerthsByMethod", {"vectorization": "threads", "env_kwargs": {"several": True}}),
        ("wrapped_berths", {"vectorization": "async"}),
        ("Berths", {"wrapper": named("Harbourmaster")}),
        ("vector_of", {"env_kwargs": {"name": "BerthsByMethod"}}),
        ("vector_of", {"env_kwargs": {"name": "wrapped_berths", "mode": "NextStep"}}),
        ("vec_env_of", {"env_kwargs": {"name": "BerthsByMethod"}}),
        ("BerthsByInfo", {}),
        ("BerthsByInfo", {"env_kwargs": {"crowded_from": 4}, "vectorization": "async"}),
        ("vector_of", {"env_kwargs": {"name": "BerthsByInfo"}}),
    ],
)
def test_an_untrained_policy_takes_only_allowed_actions(env, options):
    if env == "vec_env_of":
        needs.module("stable_baselines3")
    result = trained(named(env), **options)
    assert result.evaluation.mean_return == 5
    assert set(training_returns(result)) == {5}


def test_without_its_mask_the_same_env_scores_little():
    assert score(named("Berths")) < 3


def test_a_saved_policy_asks_for_the_methods_mask(tmp_path):
    trained(named("BerthsByMethod"), out=tmp_path)
    env, policy = BerthsByMethod(), load_policy(tmp_path / "policy.npz")
    for seed in range(10):
        obs, info = env.reset(seed=seed)
        assert env.step(policy(obs, action_masks=env.action_masks()))[1] == 1
    with pytest.raises(BadInput, match="action_masks="):
        policy(obs, info)


def test_check_finds_a_mask_that_a_reset_does_not_give():
    checkup = check(named("BerthsByInfo"), env_kwargs={"crowded_from": 3}, seconds=0.1)
    assert checkup.masked and not checkup.findings


def test_a_mask_that_comes_only_after_the_first_look_is_never_ignored():
    late = {"crowded_from": 300, "length": 400}
    with pytest.raises(RunFailed, match=r"step 299: info has an 'action_mask' now.*from reset"):
        collected(named("BerthsByInfo"), env_kwargs=late, rollout_length=400)
