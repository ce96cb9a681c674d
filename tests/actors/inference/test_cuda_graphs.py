"""Tests inference on a GPU: its logic against a stand-in, and its results on a real one."""

import gc
from dataclasses import replace

import numpy as np
import pytest
import torch

from rollbench.actors.inference.cuda_graphs import GraphedCall, padded_size
from rollbench.actors.inference.torch_network import DirectNetworks, TorchNetwork
from rollbench.actors.policies.own_network import OwnNetwork
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.device import Compute
from rollbench.learner.compute.device import has_bf16, resolve_device
from tests import fake_cuda
from tests.learner.batches import random_obs
from tests.learner.cases import ALL_CASES, BRANCHING, CPU, batches, build_learner, train
from tests.learner.test_pipeline import OnlyMeta

GRAPH, EAGER = Compute("cuda"), Compute("cuda", cuda_graph=False)


def on_a_gpu(test):
    skip = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
    return pytest.mark.gpu(skip(test))


def random_inputs(spec, rows, rng):
    states = None
    if spec.memory:
        states = rng.uniform(-1, 1, (rows, spec.memory.state_size)).astype(np.float32)
    return random_obs(spec.spaces.observations, (rows,), rng), states


def trained_weights(case):
    learner = build_learner(*ALL_CASES[case], Compute(), 0)
    return [train(learner, batch).weights for batch in batches(case)[:2]]


def assert_like_the_actors_own(network, spec, weights, rows, tolerance=1e-4):
    own, inputs = OwnNetwork(spec, rows), random_inputs(spec, rows, np.random.default_rng(rows))
    own.load(weights)
    for ours, theirs in zip(network(*inputs), own(*inputs), strict=True):
        if theirs is not None:
            assert np.abs(ours - theirs).max() <= tolerance * max(0.01, np.abs(theirs).max())


def test_padding_adds_less_than_half_and_needs_few_sizes():
    sizes = {rows: padded_size(rows) for rows in range(8, 4097)}
    assert all(rows <= size < 1.5 * rows for rows, size in sizes.items())
    assert len(set(sizes.values())) == 19 and padded_size(1) == 8


@pytest.mark.parametrize("case", ["ppo-lstm", "ppo-cnn", "ppo-batch-norm", "sac-own", "dqn"])
def test_the_network_reads_no_value_and_uses_no_cpu_tensor(case):
    spec = ALL_CASES[case][0]
    network = TorchNetwork(spec, torch.device("meta"), Compute())
    inputs = network.inputs(*random_inputs(spec, 3, np.random.default_rng(0)))
    inputs = [each.to("meta") for each in inputs]
    with OnlyMeta():
        assert network.forward(inputs).is_meta


@pytest.mark.parametrize("case", ["ppo-lstm", "ppo-cnn", "sac-cnn", "dqn-one-hot"])
def test_no_graph_is_captured_once_the_network_is_in_use(case, monkeypatch):
    calls, spec = fake_cuda.install(monkeypatch), ALL_CASES[case][0]
    network = TorchNetwork(spec, CPU, GRAPH)
    network._call = GraphedCall(network.forward, CPU, GRAPH)
    network.capture([5, 10, 15, 20])
    assert list(network._call.graphs) == [24, 16, 12, 8]
    calls.clear()
    for rows in (5, 10, 15, 20):
        assert len(network(*random_inputs(spec, rows, np.random.default_rng(0)))[0]) == rows
    assert calls == ["replay"] * 4


def test_after_a_failed_capture_every_size_runs_eagerly(monkeypatch, caplog):
    calls = fake_cuda.install(monkeypatch)

    def double(inputs):
        if len(inputs[0]) == 12 and calls[-1] == "begin":
            raise RuntimeError("out of memory")
        return 2 * inputs[0]

    call = GraphedCall(double, CPU, GRAPH)
    call([torch.ones(3)])
    for rows in (10, 3, 20):
        assert call([x := torch.rand(rows)]).equal(2 * x)
    assert (calls.count("begin"), calls.count("replay")) == (2, 1)
    assert "capturing one failed: out of memory" in caplog.text


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize("compute", [GRAPH, EAGER], ids=["graph", "eager"])
def test_convolutions_use_tf32_only_if_the_learner_does(compute, tf32, monkeypatch):
    fake_cuda.install(monkeypatch)
    seen = set()

    def forward(inputs):
        seen.add(torch.backends.cudnn.conv.fp32_precision)
        return inputs[0]

    GraphedCall(forward, CPU, replace(compute, tf32=tf32))([torch.ones(1)])
    assert seen == {"tf32" if tf32 else "ieee"}


@on_a_gpu
@pytest.mark.parametrize("case", ALL_CASES)
def test_graph_equals_eager_equals_the_actors_own_network(case):
    spec, versions = ALL_CASES[case][0], trained_weights(case)
    for compute in (GRAPH, EAGER):
        network = DirectNetworks(resolve_device("cuda"), compute, requests=3)(spec, 7)
        assert sorted(network._call.graphs) == ([8, 16, 24] if compute.cuda_graph else [])
        for weights in versions:
            network.load(weights)
            for rows in (21, 7, 14, 1, 40, 21):
                assert_like_the_actors_own(network, spec, weights, rows)


@on_a_gpu
@pytest.mark.parametrize("case", ["ppo-lstm", "ppo-cnn", "sac"])
def test_bf16_is_captured_and_close_to_float32(case):
    if not has_bf16(device := resolve_device("cuda")):
        pytest.skip("the GPU has no bfloat16")
    spec, weights = ALL_CASES[case][0], trained_weights(case)[-1]
    network = DirectNetworks(device, replace(GRAPH, precision="bf16"))(spec, 16)
    network.load(weights)
    assert network._call.graphs
    assert_like_the_actors_own(network, spec, weights, 16, 0.05)


@on_a_gpu
def test_a_network_that_cannot_be_captured_runs_eagerly(caplog):
    network = DirectNetworks(resolve_device("cuda"), GRAPH)(BRANCHING, 8)
    assert "capturing one failed: called a synchronizing" in caplog.text
    weights = Weights(0, np.random.default_rng(0).random(BRANCHING.size, np.float32))
    network.load(weights)
    assert_like_the_actors_own(network, BRANCHING, weights, 8)


@on_a_gpu
def test_a_network_outlives_the_graphs_of_others():
    """An actor that evaluates builds further networks, and then drops them."""
    spec, weights = ALL_CASES["ppo-cnn"][0], trained_weights("ppo-cnn")[-1]
    networks = DirectNetworks(resolve_device("cuda"), GRAPH)
    network = networks(spec, 64)
    network.load(weights)
    for _ in range(40):  # torch has only 32 streams to hand out
        networks(spec, 64)
    gc.collect()
    torch.cuda.empty_cache()
    assert_like_the_actors_own(network, spec, weights, 64)
