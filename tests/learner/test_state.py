"""Tests saving a learner's state and resuming from it."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch

from rollbench.core.errors import BadInput
from rollbench.core.metrics.device import Compute
from tests.learner.cases import ALL_CASES, CASES, batches, build_learner, train

GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]


def through_a_file(state):
    file = io.BytesIO()
    np.savez(file, **state)
    file.seek(0)
    return dict(np.load(file, allow_pickle=False))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
@pytest.mark.parametrize("case", ["ppo", "ppo-gaussian", "ppo-own", "sac", "dqn", "sac-own"])
def test_a_restored_learner_goes_on_as_if_never_interrupted(case, device):
    first, second = (build_learner(*ALL_CASES[case], Compute(device), seed) for seed in (0, 1))
    before, after = batches(case)[:2], batches(case)[2:]
    stopped_at = [train(first, batch) for batch in before][-1].weights
    state = first.state()
    expected = [train(first, batch) for batch in after]

    second.restore(through_a_file(state))
    assert second.weights().version == 0
    np.testing.assert_array_equal(second.weights().flat, stopped_at.flat)
    for version, (batch, outcome) in enumerate(zip(after, expected, strict=True), 1):
        resumed = train(second, batch)
        assert resumed.weights.version == version
        np.testing.assert_allclose(resumed.weights.flat, outcome.weights.flat, atol=1e-6)
        np.testing.assert_allclose(resumed.errors, outcome.errors, atol=1e-5)
    assert second.state()["updates"] == 4


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing():
    spec, settings = CASES["ppo"]
    learner = build_learner(spec, settings, Compute(), 0)
    own, other = learner.state(), build_learner(spec, settings, Compute(), 1).state()
    wider = build_learner(replace(spec, hidden=(17, 16)), settings, Compute(), 0).state()
    for state, message in [
        (wider, r"holds .*17, 16.*trains .*16, 16"),
        ({name: other[name] for name in list(other)[:-1]}, "missing"),
        (other | {"tensor_2": other["tensor_2"] * np.nan}, "NaN or infinite"),
        (other | {"random": np.array("{}")}, "random state"),
    ]:
        with pytest.raises(BadInput, match=message):
            learner.restore(state)
    np.testing.assert_equal(learner.state(), own)
