"""Rollouts of JAX envs in one compiled call."""

from contextlib import closing

import numpy as np
import pytest

from rollbench.actors.inspection.describing import describe_env
from rollbench.core.errors import BadInput, Misfit
from tests import needs
from tests.actors.stepping.rollouts import assert_same, collected
from tests.jobs import job

jax = pytest.importorskip("jax")

pytestmark = pytest.mark.slow  # each test compiles

ENVS = "tests.actors.stepping.jax_envs"
WALK = f"{ENVS}:Walk"


@pytest.mark.parametrize(
    ("algo", "kwargs"),
    [
        ("ppo", {"masked": True}),
        ("ppo", {"actions": "multi"}),
        ("ppo", {"actions": "box"}),
        ("sac", {"actions": "box"}),
        ("dqn", {"masked": True}),
    ],
)
def test_a_compiled_rollout_equals_the_one_taken_step_by_step(algo, kwargs):
    compiled, space = collected(WALK, algo=algo, env_kwargs=kwargs)
    assert_same(compiled, collected(WALK, False, algo=algo, env_kwargs=kwargs)[0], space)


def test_episodes_end_rightly_and_truncations_keep_their_true_last_observation():
    (hand_off,), space = collected(WALK, rollouts=1, rollout_length=100, batch_size=500)
    rollout = hand_off.rollout
    (age, place), (next_age, next_place) = map(space.split, (rollout.obs, rollout.next_obs()))
    assert np.array_equal(next_age, age + 1) and (next_age == 7).any()
    assert np.array_equal(rollout.terminated, abs(next_place[:, 0]) > 2) and any(rollout.terminated)
    # The reward is the distance walked, which would be 0 or 1 if the state had stayed an integer.
    firsts = age[:, 0] == 0
    np.testing.assert_allclose(rollout.rewards[firsts], abs(next_place - place)[firsts, 0], 0, 1e-5)
    assert len(np.unique(place[firsts])) == firsts.sum()


@pytest.mark.parametrize("on_device", [True, False])
def test_a_batch_of_games_gives_the_samples_that_pettingzoo_copies_of_it_give(on_device):
    batched, space = collected(f"{ENVS}:CountingInPgx", on_device)
    assert_same(batched, collected(f"{ENVS}:CountingInPettingZoo", False)[0], space)


def test_a_rollout_of_any_length_is_one_call_that_compiles_nothing(monkeypatch):
    compilations, calls = [], []
    with closing(job(WALK, rollout_length=20).build_collector(0)) as collector:
        collector.collect()
        loop = collector.driver.device_loop
        run = loop.run
        monkeypatch.setattr(loop, "run", lambda *args: calls.append(args[1]) or run(*args))
        monkeypatch.setattr(collector.driver, "_steps_per_device_call", 10**6)

        def listener(event, seconds, **details):
            compilations.extend([event] * ("compile" in event))

        jax.monitoring.register_event_duration_secs_listener(listener)
        try:
            assert len(collector.collect(wanted=6).rollout) == 6
            hand_off = collector.collect()
        finally:
            jax.monitoring.unregister_event_duration_listener(listener)
        assert collector.env_memory > hand_off.rollout.obs.nbytes
    assert calls[0] == range(3) and not compilations
    assert hand_off.usage.phases["env_step"] >= 0 and hand_off.usage.phases["inference"] > 0


def test_a_nan_is_found_and_located():
    with pytest.raises(Misfit, match=r"env \d, step 3: the reward is NaN"):
        collected(WALK, env_kwargs={"nan_at": 3})


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("FourValues", r"must return \(state, obs, reward, terminated, truncated\)"),
        ("Swapped", r"seems to return \(obs, state\)"),
    ],
)
def test_results_of_another_form_are_named(name, cause):
    with pytest.raises(BadInput, match=cause):
        describe_env(f"{ENVS}:{name}", {})


def test_gymnaxs_time_limit_is_a_truncation():
    needs.module("gymnax")
    kwargs = {"params": {"max_steps_in_episode": 10}}
    (hand_off,), _ = collected("gymnax:Pendulum-v1", rollouts=1, env_kwargs=kwargs)
    rollout = hand_off.rollout
    assert list(rollout.segment_lengths()) == [10, 10, 4] * 5 and not rollout.terminated.any()
    # An angle changes by at most 0.4 in a step, so no transition crosses a reset.
    assert abs(rollout.next_obs() - rollout.obs)[:, :2].max() < 0.41


def test_a_wrong_id_gets_the_nearest_one():
    needs.module("gymnax")
    with pytest.raises(
        BadInput, match=r"no env named 'Cartpole'\. Did you mean gymnax:CartPole-v1"
    ):
        describe_env("gymnax:Cartpole", {})
