"""Tests `--precision bf16`, which torch emulates on a CPU that lacks the instructions."""

import pytest
import torch

from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.metrics.device import Compute
from rollbench.learner.compute import device, kernels
from rollbench.learner.compute.cpu_kernels import CPUKernels
from tests.learner.cases import ALL_CASES, build_learner, first_step

BF16 = Compute(precision="bf16")


@pytest.mark.parametrize("kind", [CPUKernels, kernels.Kernels])
@pytest.mark.parametrize("case", ["ppo", "sac", "dqn-image", "ppo-cnn", "sac-own"])
def test_gradients_differ_from_float32s_only_by_bf16_rounding(case, kind, monkeypatch):
    monkeypatch.setattr(kernels, "_MIN_BF16_SIDE", 8)
    exact, rough = (first_step(case, each)[1] for each in (None, kind(precision="bf16")))
    assert rough.dtype == torch.float32
    assert 1e-4 < (rough - exact).norm() / exact.norm() < 0.1


def test_bf16_is_recorded_where_the_device_has_it_and_refused_elsewhere(monkeypatch):
    spec, options = ALL_CASES["sac"]
    monkeypatch.setattr(device, "get_host_cpu_features", lambda: {"avx512bf16": True})
    assert build_learner(spec, options, BF16, 0).report().precision == "bf16"
    monkeypatch.setattr(device, "get_host_cpu_features", lambda: {"avx512bf16": False})
    with pytest.raises(BadInput, match="the learner's CPU lacks"):
        build_learner(spec, options, BF16, 0)


def test_bf16_is_refused_for_a_users_algorithm():
    with pytest.raises(BadInput, match=r"use torch\.autocast"):
        Settings.parse({"env": "CartPole-v1", "algo": "own.py:Own", "precision": "bf16"})
