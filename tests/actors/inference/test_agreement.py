"""Central inference gives the same actions and log-probabilities as inference in the actor."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from rollbench.actors.inference.buffers import Subscription
from rollbench.actors.inference.client import SharedMemoryConnection
from rollbench.actors.inference.stream import serving_streams
from rollbench.actors.inference.torch_network import TorchNetwork
from rollbench.actors.stepping.in_turn import InTurn
from rollbench.core.data.rollout import VERSIONS
from rollbench.core.metrics.device import Compute
from rollbench.core.models.distributions import Gaussian
from tests.actors.inference.serving import (
    client_of,
    random_weights,
    running,
    server_for,
    version_only,
)
from tests.end_to_end.games import boards
from tests.end_to_end.spaces import envs
from tests.jobs import job

NETWORKS = Path(envs.__file__).with_name("networks.py")
SMALL, LSTM = {"network": f"{NETWORKS}:Small"}, {"recurrent": "lstm", "sequence_length": 4}
A2C = f"{Path(__file__).parents[3] / 'examples/a2c.py'}:A2C"
CASES = {
    "ppo": ("CartPole-v1", {}),
    "ppo, gaussian": ("Pendulum-v1", {}),
    "sac": ("Pendulum-v1", {"algo": "sac"}),
    "dqn": (envs.named("Masked"), {"algo": "dqn", "hidden": 32}),
    "a user's algorithm": ("CartPole-v1", {"algo": A2C}),
    "a user's network": (envs.named("Kitchen"), SMALL),
    "batch norm": ("Pendulum-v1", {"network": f"{NETWORKS}:batch_norm"}),
    "images": (envs.named("Picture"), {}),
    "masks": (envs.named("Masked"), {}),
    "lstm": (envs.named("Kitchen"), LSTM),
    "gru after a network": ("Pendulum-v1", LSTM | SMALL | {"recurrent": "gru"}),
    "several agents": (envs.named("Guests"), {}),
    "self-play": (boards.named("Nim"), LSTM),
}


def rollouts(planned, weights, client=None):
    collector = planned.build_collector(0, served=client)
    try:
        collector.policy.load(weights)
        return [collector.collect().rollout for _ in range(2)]
    finally:
        collector.close()


def assert_same(served, own):
    for theirs, ours in zip(served, own, strict=True):
        assert (theirs.extras.pop(VERSIONS) == 3).all()
        assert len(np.unique(ours.actions)) > 1
        np.testing.assert_allclose(theirs.actions, ours.actions, atol=2e-4)
        assert theirs.extras.keys() == ours.extras.keys()
        for name, column in ours.extras.items():
            np.testing.assert_allclose(theirs.extras[name], column, atol=2e-4)
        if ours.states is not None:
            np.testing.assert_allclose(theirs.states, ours.states, atol=2e-4)


@pytest.mark.parametrize("case", CASES)
def test_a_served_actor_collects_the_same_rollouts(case):
    env, options = CASES[case]
    planned = job(env, 2, 3, rollout_length=12, **options)
    weights = random_weights(spec := planned.collector.policy, 3)
    with running(server_for(spec, [weights])) as address:
        served = rollouts(planned, version_only(3), client_of(address))
    assert_same(served, rollouts(planned, weights))


@pytest.mark.parametrize("case", ["ppo, gaussian", "lstm"])
def test_an_actor_on_another_host_collects_the_same_rollouts(case):
    env, options = CASES[case]
    planned = job(env, 2, 3, rollout_length=12, **options)
    weights = random_weights(spec := planned.collector.policy, 3)
    with (
        running(server_for(spec, [weights])) as address,
        serving_streams(address.socket, "127.0.0.1", 1) as (stream, token),
    ):
        remote = replace(address, node="there", socket="\0unusable", stream=stream, token=token)
        served = rollouts(planned, version_only(3), client_of(remote))
    assert_same(served, rollouts(planned, weights))


@pytest.mark.parametrize("case", ["ppo, gaussian", "dqn", "lstm"])
def test_overlapping_the_halves_of_the_envs_changes_no_sample(case, monkeypatch):
    env, options = CASES[case]
    planned = job(env, 2, 4, rollout_length=12, **options)
    with running(
        server_for(spec := planned.collector.policy, [random_weights(spec, 3)])
    ) as address:
        overlapped = rollouts(planned, version_only(3), client_of(address))
        # The driver then takes its plain loop, which serves both halves before it steps any env.
        monkeypatch.setattr("rollbench.actors.stepping.driver.HalvedPolicy", type(None))
        plain = rollouts(planned, version_only(3), client_of(address))
    for each in plain:
        del each.extras[VERSIONS]
    assert_same(overlapped, plain)
    np.testing.assert_allclose(overlapped[1].rewards, plain[1].rewards, atol=1e-3)


def test_one_half_has_its_request_in_while_the_other_half_steps(monkeypatch):
    events, planned = [], job("Pendulum-v1", 2, 2, rollout_length=2)
    for owner, name in ((SharedMemoryConnection, "send"), (InTurn, "step")):
        method = getattr(owner, name)
        noted = lambda *a, name=name, method=method: (events.append(name), method(*a))[1]  # noqa: E731
        monkeypatch.setattr(owner, name, noted)
    with running(
        server_for(spec := planned.collector.policy, [random_weights(spec, 3)])
    ) as address:
        rollouts(planned, version_only(3), client_of(address))
    assert events == 2 * ["send", "send", "step", "send", "step", "send", "step", "step"]


def test_a_lone_actor_that_uses_the_device_itself_collects_the_same_rollouts():
    env, options = CASES["a user's network"]
    own, direct = (
        job(env, 1, 3, rollout_length=12, inference=mode, **options)
        for mode in ("actor", "central")
    )
    assert direct.sizing.inference == "direct"
    weights = random_weights(own.collector.policy, 3)
    assert_same(rollouts(direct, weights), rollouts(own, weights))


def test_each_row_has_the_version_and_the_log_probability_of_the_weights_that_acted():
    planned = job("Pendulum-v1", 2, 1, rollout_length=6)
    published = [random_weights(spec := planned.collector.policy, 0)]
    with running(server_for(spec, published)) as address:
        collector, other = planned.build_collector(0, served=client_of(address)), client_of(address)
        collector.policy.load(version_only(0))

        def another_actor_asks_for_newer_weights():
            if collector.driver.steps == 4:
                published.append(random_weights(spec, 1))
                (network := other(spec, 1)).load(version_only(1))
                network(np.zeros((1, 3), np.float32), None)
            return True

        hand_off = collector.collect(another_actor_asks_for_newer_weights)
    rollout = hand_off.rollout
    assert (hand_off.version, rollout.extras[VERSIONS].tolist()) == (0, [0, 0, 0, 0, 1, 1])
    assert rollout.lags(now=3, version=0) == (4 * 3 + 2 * 2, 3)
    for row, version in enumerate(rollout.extras[VERSIONS]):
        (own := planned.build_network(spec)).load(published[version])
        offset = rollout.actions[row] - own(rollout.obs[row : row + 1], None)[0]
        expected = Gaussian(own.log_std).log_probs_of_offsets(offset)
        np.testing.assert_allclose(rollout.extras["log_probs"][row], expected[0], atol=1e-4)


@pytest.mark.parametrize("case", ["sac", "images", "gru after a network", "batch norm"])
def test_every_tensor_of_the_forward_pass_is_on_the_networks_device(case):
    """The meta device stands in for a GPU. Mixing its tensors with the CPU's raises an error."""
    env, options = CASES[case]
    spec = job(env, **options).collector.policy
    network = TorchNetwork(spec, torch.device("meta"), Compute("cpu"))
    network.load(random_weights(spec))
    observations, states = (np.zeros(*each) for each in Subscription(spec, 5).layout[:2])
    inputs = network.inputs(observations, states if spec.memory else None)
    outputs = network.forward([each.to("meta") for each in inputs])
    assert outputs.is_meta and outputs.shape == (5, spec.outputs + states.shape[1])
