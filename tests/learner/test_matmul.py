"""Tests the compiled matrix product, and the torch operators that use it."""

import os
import subprocess
import sys
import threading
from itertools import product

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from rollbench.core.metrics.device import Compute
from rollbench.learner.compute import matmul, operators
from rollbench.learner.compute.operators import compiled_operators
from tests.learner.cases import ALL_CASES, build_learner

SIDES = (1, 6, 7, 16, 33, 64, 131)


def whole_numbers(rng, rows, columns, layout):
    """Return a matrix of small integers, whose sums are exact in any order.

    It is a view into an array of NaN, so that a read out of bounds shows in the result.
    """
    around = np.full((2 * rows + 2, 2 * columns + 2), np.nan, np.float32, order=layout[0])
    step = len(layout)
    inside = around[1::step, 1::step][:rows, :columns]
    inside[:] = rng.integers(-9, 10, inside.shape)
    return inside


def test_every_edge_and_layout_gives_the_exact_product():
    rng = np.random.default_rng(0)
    layouts = [*product("CF", "CF"), ("C2", "F2")]
    for m, k, n, (left, right) in product(SIDES, (1, 17, 256, 531), SIDES, layouts):
        a, b = whole_numbers(rng, m, k, left), whole_numbers(rng, k, n, right)
        out = whole_numbers(rng, m, n, "C")
        matmul.matmul(a, b, out)
        assert np.array_equal(out, a.astype(float) @ b), (m, k, n, left, right)
        assert np.isfinite(out.base).sum() == out.size


def test_the_narrower_registers_of_another_cpu_also_give_the_exact_product(tmp_path):
    test = test_every_edge_and_layout_gives_the_exact_product.__name__
    code = f"import {__name__} as t; t.{test}(); print(t.matmul.KERNEL)"
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    paths = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | generic | paths)
    assert output.strip() == b"compiled for generic"


def test_shapes_that_would_reach_outside_the_arrays_are_refused():
    a = np.ones((3, 3), np.float32)
    for arguments in ((a, a[:2], a.copy()), (a, a, a[:2].copy()), (a, a, a.copy().T)):
        with pytest.raises(ValueError, match="matrix product"):
            matmul.matmul(*arguments)


@pytest.mark.parametrize("case", ["sac", "sac-own"])
def test_the_report_names_the_kernel(case):
    tuned, plain = (build_learner(*ALL_CASES[case], Compute(), 0, x).report() for x in (0, 1))
    assert (tuned.kernel, plain.kernel) == (matmul.KERNEL, "torch")


def unusual_results():
    torch.manual_seed(0)
    layer = nn.Sequential(nn.Linear(5, 70), nn.Tanh(), nn.Linear(70, 2, bias=False))
    x = torch.randn(80, 3, 5, requires_grad=True)
    (slope,) = torch.autograd.grad(layer(x).sum(), x, create_graph=True)
    loss = slope.square().sum() + checkpoint(layer, x, use_reentrant=False).sum()
    loss = loss + torch.vmap(layer)(x).square().sum() + x.mT[::2].tanh().sum()
    a, counts = x[:, 0].detach(), torch.arange(4).view(2, 2)
    return [
        *torch.autograd.grad(loss, [x, *layer.parameters()]),
        torch.addmm(a[0], a, a[:5], beta=2, alpha=3),
        a[:1].expand(9, 5) @ a.T,
        a[:, :0] @ a[:0],
        a.double().tanh() @ a.double().T,
        counts.tanh(),
        counts @ counts,
        a[0, 0].tanh(),
    ]


def test_the_operators_equal_torchs_however_they_are_used():
    theirs = unusual_results()
    with compiled_operators():
        ours = unusual_results()
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            torch.ones(2, 3) @ torch.ones(2, 3)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_the_operators_serve_only_the_thread_that_asks(monkeypatch):
    calls, a = [], torch.ones(2, 2)
    monkeypatch.setattr(operators, "compiled_product", lambda *_: lambda: calls.append(1))
    with compiled_operators():
        other = threading.Thread(target=torch.mm, args=(a, a))
        other.start()
        other.join()
        assert not calls
        torch.mm(a, a)
    assert torch.mm(a, a).equal(2 * a)
    assert calls == [1]
