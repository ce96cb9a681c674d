"""Makes torch use rollbench's compiled matrix product and tanh on a CPU.

The kernels are registered in torch's dispatcher, below autograd, so they apply to the forward and
backward passes of any network. Outside `compiled_operators`, they fall back to torch's own.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor

from rollbench.learner.compute import loops
from rollbench.learner.compute.cpu_kernels import compiled_product

_thread = threading.local()
_NO_BIAS = np.zeros(1, np.float32)


@contextmanager
def compiled_operators() -> Iterator[None]:
    """Make torch's mm, addmm and tanh use the compiled CPU kernels, in the calling thread only."""
    _register()
    _thread.compiled = True
    try:
        yield
    finally:
        _thread.compiled = False


@cache  # never unregistered, because another thread may be inside a kernel at any time
def _register() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, kernel in (("mm", _mm), ("addmm", _addmm), ("tanh", _tanh)):
            library.impl(name, kernel, "CPU")
    return library


def _mm(a: Tensor, b: Tensor) -> Tensor:
    if not (
        _use_compiled(a) and _use_compiled(b) and a.ndim == b.ndim == 2 and a.shape[1] == len(b)
    ):
        return torch.mm(a, b, out=a.new_empty(0))
    out = a.new_empty(len(a), b.shape[1])
    compiled_product(a.detach(), b.detach(), out, torch.get_num_threads())()
    return out


def _addmm(bias: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    if _use_compiled(bias) and beta == alpha == 1:
        return _mm(a, b).add_(bias)
    return torch.addmm(bias, a, b, beta=beta, alpha=alpha, out=a.new_empty(0))


def _tanh(x: Tensor) -> Tensor:
    if not _use_compiled(x):
        dtype = torch.result_type(x, 1.0)
        return torch.tanh(x, out=torch.empty_like(x, dtype=dtype))
    out = x.detach().clone()  # a clone is dense, whatever the order of its axes
    loops.activate(out.as_strided((1, out.numel()), (0, 1)).numpy(), _NO_BIAS, loops.TANH)
    return out


def _use_compiled(x: Tensor) -> bool:
    return getattr(_thread, "compiled", False) and x.dtype == torch.float32 and x.numel() > 0
