"""Tests the learner with an encoder, whose parameters it moves into its flat tensors."""

import numpy as np
import pytest
import torch

from rollbench.core.metrics.device import Compute
from rollbench.learner.compute.cpu_kernels import CPUKernels
from rollbench.learner.compute.kernels import Kernels
from rollbench.learner.compute.operators import compiled_operators
from rollbench.learner.custom.learner import CustomLearner
from tests.learner.cases import (
    ENCODER_CASES,
    batches,
    build_learner,
    build_update,
    first_step,
    train,
)
from tests.learner.test_pipeline import OnlyMeta

GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]


@pytest.mark.parametrize("case", ["ppo-cnn", "sac-cnn", "dqn-cnn"])
def test_an_update_reads_no_value_and_uses_no_cpu_tensor(case):
    update = build_update(
        *ENCODER_CASES[case], torch.device("meta"), np.random.default_rng(0), Kernels()
    )
    with OnlyMeta():
        update.run()


@pytest.mark.parametrize("kernels", [CPUKernels, Kernels])
@pytest.mark.parametrize("case", ENCODER_CASES)
def test_autograd_on_the_fast_kernels_equals_plain_torch(case, kernels):
    """Compare only one step, because later rounding would flip a ReLU and the two would diverge."""
    with compiled_operators():
        tuned = first_step(case, kernels())
    for ours, theirs in zip(tuned, first_step(case, None), strict=True):
        assert (ours - theirs).double().norm() <= 2e-4 * theirs.double().norm()


def test_every_sac_encoder_learns_and_the_targets_follow_the_critics():
    spec, settings = ENCODER_CASES["sac-own"]
    learner = build_learner(spec, settings, Compute(), 0)
    encoders = learner.update.networks.encoders
    before = [torch.cat(encoder.published()).detach() for encoder in encoders]
    assert before[1].equal(before[2])
    train(learner, batches("sac-own")[0])
    moves = [torch.cat(t.published()).detach() - b for t, b in zip(encoders, before, strict=True)]
    actor, critics, targets = (move.abs().max() for move in moves)
    assert min(actor, critics) > settings.learning_rate
    assert 0 < targets < 4 * settings.tau * critics
    assert not any(move[-48:].any() for move in moves)  # the frozen parameter and the buffer


class Descent:
    """A user's algorithm that makes the policy's outputs smaller."""

    def __init__(self, policy, options):
        self.policy, self.optimizer = policy, torch.optim.SGD(policy.parameters(), 1.0)

    def update(self, batch):
        self.optimizer.zero_grad()
        self.policy(batch.obs).sum().backward()
        self.optimizer.step()


@pytest.mark.parametrize("custom", [False, True])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
def test_an_rnn_that_flattens_its_weights_still_learns(device, custom, monkeypatch):
    def as_cudnn_does(rnn):
        for parameter in rnn.parameters():
            parameter.data = parameter.data.clone()

    if device == "cpu":
        monkeypatch.setattr(torch.nn.RNNBase, "flatten_parameters", as_cudnn_does)
    spec, options = ENCODER_CASES["ppo-own-lstm"]
    arguments = spec, options, Compute(device), 0
    learner = CustomLearner(Descent, *arguments) if custom else build_learner(*arguments)
    before = spec.unpack(learner.weights().flat).encoder
    after = spec.unpack(train(learner, batches("ppo-own-lstm")[0]).weights.flat).encoder
    assert (before != after).mean() > 0.9
