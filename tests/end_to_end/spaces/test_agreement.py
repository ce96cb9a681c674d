"""Actors and the learner compute the same policy, for every kind of network and action space."""

from pathlib import Path

import numpy as np
import pytest
import torch

from rollbench.core.models.recurrent_cell import RecurrentCell
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime.learning import LearnerLoop
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.serial import in_this_process
from tests.end_to_end.spaces.envs import named
from tests.jobs import job

NETWORKS = Path(__file__).with_name("networks.py")
SMALL = {"network": f"{NETWORKS}:Small"}
LSTM, GRU = ({"recurrent": cell, "sequence_length": 4} for cell in ("lstm", "gru"))


def trained(run, updates):
    """Run `updates` updates, and return the last batch's rollout."""
    loop = LearnerLoop(run)
    for _ in range(updates):
        draw, _, outcome = loop.update()
        run.source.settle(outcome, LearnerState())
    return draw.batch.rollout


@pytest.fixture
def log_ratios(monkeypatch):
    seen = []

    def spy(rewards, values, next_values, ratios, *rest):
        seen.append(ratios)
        advantages = torch.linspace(-1, 1, len(rewards))
        return advantages, values + advantages

    monkeypatch.setattr("rollbench.learner.ppo.update.vtrace", spy)
    return seen


@pytest.mark.parametrize(
    ("env", "options"),
    [
        *[(named(name), {}) for name in ("Nested", "Dials", "Masked", "Kitchen")],
        *[(env, SMALL) for env in (named("Kitchen"), named("Dials"), "Pendulum-v1")],
        *[("Pendulum-v1", {"network": f"{NETWORKS}:{name}"}) for name in ("dropout", "batch_norm")],
        *[(env, LSTM) for env in ("CartPole-v1", named("Masked"), named("Kitchen"))],
        ("Pendulum-v1", GRU),
        ("CartPole-v1", GRU | SMALL),
    ],
)
def test_without_lag_the_learner_finds_the_actors_log_probabilities(env, options, log_ratios):
    planned = job(env, batch_size=64, learning_rate=0.01, max_policy_lag=0, **options)
    with in_this_process(planned, Watchdog(60)) as (run, _):
        log_ratios.clear()  # the warm-up's
        assert trained(run, 3).extras["log_probs"].std() > 1e-3
    np.testing.assert_allclose(torch.cat(log_ratios), 0, atol=1e-4)


@pytest.mark.parametrize(
    "env, options",
    [
        ("CartPole-v1", {"actors": 3, "rollout_length": 7}),
        ("CartPole-v1", {"vectorization": "sync", "max_uses": 3}),
        (named("Jittery"), {"vectorization": "threads", "envs": 4, "step_ready": 0.3}),
        (named("Guests"), {"envs": 2}),
        (named("Guests"), {"vectorization": "threads", "envs": 3, "step_ready": 0.3}),
    ],
)
def test_a_state_outlasts_the_cuts_between_rollouts_and_batches(env, options, log_ratios):
    """The learning rate is almost zero, so policy lag cannot change the log-probabilities."""
    still = {"learning_rate": 1e-30, "normalize": False, "batch_size": 32}
    planned = job(env, **LSTM, **still, **options)
    with in_this_process(planned, Watchdog(60)) as (run, _):
        run.learner.update.networks.policy_head.weight.data.mul_(300)  # so that the state matters
        run.source._weights = run.learner._first_weights()
        log_ratios.clear()
        rollout = trained(run, 12)
    assert rollout.extras["log_probs"].std() > 0.05
    assert len(rollout.states) == rollout.extras["begins"].sum() < len(rollout)
    np.testing.assert_allclose(torch.cat(log_ratios), 0, atol=1e-4)


@pytest.mark.parametrize("cell", [torch.nn.LSTMCell, torch.nn.GRUCell])
def test_the_cells_are_torchs(cell):
    theirs, x = cell(3, 5).requires_grad_(False), torch.randn(4, 3)
    memory = RecurrentCell(cell.__name__[:-4].lower(), 5, 1)
    state = torch.randn(4, memory.state_size)
    gates = torch.arange(memory.gates).view(-1, 5)[[0, 1, 3, 2] if memory.cell == "lstm" else ...]
    w, u, b, c = (each[gates.flatten()].t() for each in theirs.parameters())
    expected = torch.cat(theirs(x, state.chunk(2, 1)), 1) if len(gates) == 4 else theirs(x, state)
    arguments = x @ w + b, state, u, c
    np.testing.assert_allclose(memory.step(torch, *arguments), expected, atol=1e-6)
    np.testing.assert_allclose(
        memory.step(np, *(t.numpy() for t in arguments)), expected, atol=1e-6
    )


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac", "examples/a2c.py:A2C"])
def test_batch_norms_statistics_move_and_reach_the_actors(algo):
    env = "Pendulum-v1" if algo == "sac" else "CartPole-v1"
    planned = job(env, algo=algo, network=f"{NETWORKS}:batch_norm", batch_size=32, prefill=32)
    with in_this_process(planned, Watchdog(60)) as (run, source):
        policy = source.collectors[0].policy
        policy.load(LearnerLoop(run).update()[2].weights)
    layer = policy.network._encoder._module[-1]
    assert (layer.training, layer.num_batches_tracked) == (False, 1)
    assert layer.running_mean.abs().max() > 0
