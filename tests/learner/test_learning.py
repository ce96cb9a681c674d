"""Tests what whole updates learn, on problems whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rollbench.actors.policies.squashed import SquashedSpec
from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.core.data.batches import SegmentBatch, TransitionBatch
from rollbench.core.data.rollout import Rollout
from rollbench.core.data.spaces import DiscreteActions, Observations, Spaces
from rollbench.core.metrics.device import Compute
from rollbench.core.models.policy import OBS_CLIP
from rollbench.learner.networks.layers import forward
from rollbench.learner.ppo.options import PPOOptions
from rollbench.learner.sac.options import SACOptions
from tests.learner.batches import box
from tests.learner.cases import CASES, batches, build_learner, changed, train


def inputs_in_numpy(spec, weights, obs):
    arrays = spec.unpack(weights.flat)
    x = (spec.spaces.observations.encode(obs) - arrays.shift) * arrays.scale
    return (x.clip(-OBS_CLIP, OBS_CLIP) if spec.algo == "ppo" else x).astype(np.float32)


def policy_in_numpy(spec, weights, obs):
    x = inputs_in_numpy(spec, weights, obs)
    *hidden, head = spec.unpack(weights.flat).layers
    for weight, bias in hidden:
        x = x @ weight + bias
        x = np.tanh(x) if spec.algo == "ppo" else np.maximum(x, 0)
    return x @ head[0] + head[1]


@pytest.mark.parametrize("case", CASES)
def test_published_weights_reproduce_the_policy_in_numpy(case):
    spec, settings = CASES[case]
    learner = build_learner(spec, settings, Compute(), 0)
    for batch in batches(case):
        weights = train(learner, batch).weights
    obs = batch.rollout.obs if spec.algo == "ppo" else batch.obs[0]
    networks, preprocessor = learner.update.networks, learner.update.preprocessor
    raw = torch.empty(len(obs), preprocessor.width, dtype=preprocessor.dtype)
    preprocessor.write(obs, raw)
    x = preprocessor.encode(raw, torch.empty(len(obs), spec.widths[0]))
    if spec.algo == "ppo":
        expected = networks.policy(x)
        np.testing.assert_array_equal(spec.unpack(weights.flat).log_std, networks.log_std)
    elif spec.algo == "dqn":
        expected = forward(networks.online, x, torch.relu)[:, :-1]
    else:
        expected = forward(networks.actor, x, torch.relu)
    np.testing.assert_allclose(policy_in_numpy(spec, weights, obs), expected, atol=1e-5)


def test_only_float_observations_are_normalised_and_by_all_that_was_seen():
    def normaliser(case):
        learner = build_learner(*CASES[case], Compute(), 0)
        for batch in batches(case):
            train(learner, batch)
        arrays = CASES[case][0].unpack(learner.weights().flat)
        return arrays.shift, arrays.scale

    seen = np.concatenate([batch.rollout.obs for batch in batches("ppo")])
    np.testing.assert_allclose(normaliser("ppo"), (seen.mean(0), 1 / seen.std(0)), rtol=1e-5)
    fixed = {"ppo-raw": 1, "ppo-one-hot": 1, "ppo-image": 1 / 255, "sac": 1, "sac-image": 1 / 255}
    for case, expected in fixed.items():
        shift, scale = normaliser(case)
        assert not shift.any()
        np.testing.assert_allclose(scale, expected)


def test_ppo_sees_no_lag_in_samples_of_the_policy_it_published():
    """With γ = λ = 1 and every ρ at 1, the advantage is the undiscounted return minus V."""
    spec, settings = CASES["ppo"]
    settings = changed(settings, gamma=1, gae_lambda=1, learning_rate=0.02)
    learner = build_learner(spec, settings, Compute(), 0)
    first, episode, *_ = batches("ppo")
    weights = train(learner, first).weights
    obs = 8 * episode.rollout.obs  # far from the statistics, and beyond the clip
    table = torch.from_numpy(policy_in_numpy(spec, weights, obs)).log_softmax(1).numpy()
    log_probs = table[np.arange(len(obs)), episode.rollout.actions[:, 0]]
    rollout = replace(
        episode.rollout, obs=obs, extras={"log_probs": log_probs}, terminated=episode.rollout.last
    )
    x = torch.from_numpy(inputs_in_numpy(spec, weights, obs))
    values = (learner.update.networks.value(x) * learner.update.value_scale.unit).numpy()
    errors = train(learner, replace(episode, rollout=rollout)).errors
    np.testing.assert_allclose(
        errors, abs(rollout.rewards[::-1].cumsum()[::-1] - values), atol=1e-3
    )


def test_ppo_learns_the_same_whatever_the_scale_of_the_rewards():
    def policy(factor):
        learner = build_learner(*CASES["ppo"], Compute(), 0)
        for batch in batches("ppo"):
            rollout = replace(batch.rollout, rewards=factor * batch.rollout.rewards)
            train(learner, replace(batch, rollout=rollout))
        return learner.weights().flat

    np.testing.assert_allclose(policy(1e-3), policy(1e4), atol=1e-4)


def test_ppo_stops_moving_once_the_learning_rate_is_annealed():
    spec, settings = CASES["ppo-raw"]
    learner = build_learner(spec, changed(settings, max_steps=2 * 90), Compute(), 0)
    flats = [train(learner, batch).weights.flat for batch in batches("ppo-raw")]
    assert np.diff(flats, axis=0).any(1).tolist() == [True, False, False]


# Reward 1 at every step, γ = 0.9, five steps, and an observation that does not show the time.
# Cut by a time limit, the value is 1/(1 − γ). Terminated, it is the mean of the returns for PPO
# with λ = 1, and the solution of V = 1 + 0.9·⅘·V for SAC.
LAST = np.arange(40) % 5 == 4
ONES = np.ones(40, np.float32)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(("terminates", "expected"), [(False, 10), (True, 2.629)])
def test_ppo_bootstraps_at_a_time_limit_but_not_at_termination(terminates, expected, normalize):
    spec = StochasticSpec(Spaces(Observations((), "int64", 1), DiscreteActions(1)), (8,))
    settings = PPOOptions(
        batch_size=40,
        learning_rate=0.03,
        max_steps=4000,
        gamma=0.9,
        gae_lambda=1,
        normalize=normalize,
    )
    zeros = np.zeros(40, np.int64)
    rollout = Rollout(
        zeros, zeros, ONES, LAST & terminates, LAST, zeros[LAST], {"log_probs": 0 * ONES}
    )
    learner = build_learner(spec, settings, Compute(), 0)
    for _ in range(100):
        train(learner, SegmentBatch(rollout, ONES))
    value = learner.update.networks.value(torch.ones(1, 1)) * learner.update.value_scale.unit
    assert value.item() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("terminates", "expected"), [(False, -10), (True, -3.571)])
def test_ppo_values_start_at_the_level_of_the_rewards_and_not_at_zero(terminates, expected):
    spec = StochasticSpec(Spaces(Observations((), "int64", 1), DiscreteActions(1)), (8,))
    settings = PPOOptions(batch_size=40, learning_rate=1e-9, gamma=0.9)
    zeros = np.zeros(40, np.int64)
    rollout = Rollout(
        zeros, zeros, -ONES, LAST & terminates, LAST, zeros[LAST], {"log_probs": 0 * ONES}
    )
    learner = build_learner(spec, settings, Compute(), 0)
    for _ in range(2):  # the second must not add the level again
        train(learner, SegmentBatch(rollout, ONES))
        value = learner.update.networks.value(torch.ones(1, 1)) * learner.update.value_scale.unit
        assert value.item() == pytest.approx(expected, rel=0.001)


def test_ppo_first_acts_with_the_initial_standard_deviation():
    spec, settings = CASES["ppo-raw"]
    learner = build_learner(spec, changed(settings, initial_std=0.25), Compute(), 0)
    np.testing.assert_allclose(np.exp(spec.unpack(learner.weights().flat).log_std), 0.25, rtol=1e-6)


@pytest.mark.parametrize(("terminates", "expected"), [(False, 10), (True, 3.571)])
def test_sac_bootstraps_at_a_time_limit_but_not_at_termination(terminates, expected):
    spec = SquashedSpec(Spaces(Observations((1,)), box(1)), (8,))
    learner = build_learner(
        spec,
        SACOptions(batch_size=40, steps_per_update=1, learning_rate=0.01, gamma=0.9, tau=0.5),
        Compute(),
        0,
    )
    networks = learner.update.networks
    networks.log_temperature.fill_(-20)  # no entropy bonus in the value
    obs, discounts = ONES.reshape(1, 40, 1), (0.9 * ONES * ~(LAST & terminates))[None]
    actions = np.linspace(-1, 1, 40, dtype=np.float32).reshape(1, 40, 1)
    for step in range(600):
        shuffled = np.random.default_rng(step).permutation(actions, axis=1)
        train(learner, TransitionBatch(obs, shuffled, ONES[None], obs, discounts, ONES[None]))
    q = forward(networks.critics, torch.tensor([[1.0, 0.0]]), torch.relu)
    assert q.item() == pytest.approx(expected, rel=0.08)


def test_sac_finds_the_best_action_and_cools_towards_its_target_entropy():
    spec = SquashedSpec(Spaces(Observations((1,)), box(1)), (32,))
    learner = build_learner(
        spec, SACOptions(batch_size=64, steps_per_update=20, learning_rate=0.01), Compute(), 0
    )
    rng, ones = np.random.default_rng(0), np.ones((20, 64), np.float32)
    for _ in range(20):
        obs, actions = rng.uniform(-1, 1, (2, 20, 64, 1)).astype(np.float32)
        rewards = -4 * (actions - obs / 2)[..., 0] ** 2
        weights = train(
            learner, TransitionBatch(obs, actions, rewards, obs, 0 * ones, ones)
        ).weights
    means = policy_in_numpy(spec, weights, np.array([[-0.8], [0.8]]))[:, 0]
    np.testing.assert_allclose(np.tanh(means), [-0.4, 0.4], atol=0.1)
    assert learner.update.networks.log_temperature < -1
