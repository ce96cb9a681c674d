"""Tests the learner with an encoder, whose parameters it moves into its flat tensors."""

import numpy as np
import pytest
import torch

from rollbench.core.metrics.device import Compute
from rollbench.learner.compute.cpu_kernels import CPUKernels
from rollbench.learner.compute.kernels import Kernels
from rollbench.learner.compute.operators import compiled_operators
from tests.learner.cases import (
    ENCODER_CASES,
    batches,
    build_learner,
    build_update,
    first_step,
    train,
)
from tests.learner.test_pipeline import OnlyMeta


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
