"""Tests the hand-written gradients and their kernels against autograd and NumPy."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from rollbench.learner.compute import loops
from rollbench.learner.compute.cpu_kernels import CPUKernels
from rollbench.learner.compute.kernels import Kernels
from tests.learner.cases import CASES, CPU, batches, build_update


def states(case, kernels, prepare=lambda networks: None):
    """Return copies of the state and outputs after each update.

    The state includes Adam's moments, which reveal an error in a gradient's size.
    """
    rng = np.random.default_rng(0)
    update = build_update(*CASES[case], CPU, rng, kernels)
    with torch.no_grad():
        prepare(update.networks)
    history = []
    for number, batch in enumerate(batches(case)):
        update.write(batch, update.inputs, number, rng)
        update.run()
        history += [tensor.clone() for tensor in (*update.state(), update.outputs)]
    return history


def assert_same_states(fast, plain):
    for ours, theirs in zip(fast, plain, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4 * theirs.abs().max().item())


@pytest.mark.parametrize("kernels", [CPUKernels, Kernels])
@pytest.mark.parametrize("case", CASES)
def test_fast_equals_plain(case, kernels):
    assert_same_states(states(case, kernels()), states(case, None))


def test_fast_equals_plain_where_log_std_is_clamped_and_the_twins_tie():
    def prepare(networks):
        networks.actor[-1].bias[0, 0, -2:] = torch.tensor([2.0, -20.0])
        for tensor in networks.critic_parameters.tensors:
            tensor[1] = tensor[0]

    fast, plain = (states("sac-image", kernels, prepare) for kernels in (CPUKernels(), None))
    assert_same_states(fast, plain)


def test_the_compiled_tanh_is_accurate():
    x = np.append(np.linspace(-12, 12, 200_001), [1e-20, 1e30, -np.inf]).astype(np.float32)
    out = x[None].copy()
    loops.activate(out, np.zeros(1, np.float32), loops.TANH)
    np.testing.assert_allclose(out[0], np.tanh(x.astype(np.float64)), rtol=4e-7)


@pytest.mark.parametrize("activation", [loops.LINEAR, loops.RELU, loops.TANH])
def test_a_nan_survives_the_compiled_activations(activation):
    out = np.full((1, 100), np.nan, np.float32)
    loops.activate(out, np.zeros(1, np.float32), activation)
    assert np.isnan(out).all()


def test_the_loops_compile_without_a_writable_cache(tmp_path):
    # Put files where both cache folders would go. Unlike permissions, that also stops root.
    (tmp_path / "__pycache__").touch()
    shutil.copy(loops.__file__, tmp_path)
    blocked = str(tmp_path / "__pycache__")
    environment = os.environ | {"HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": ""}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    code = "import loops, numpy as np; a = np.ones((1, 1), 'f'); loops.dots(a, 2 * a, a); print(a)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert output.strip() == b"[[2.]]"
