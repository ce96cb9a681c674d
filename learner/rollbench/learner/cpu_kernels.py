"""The same three operations for a CPU: BLAS for wide products, compiled loops for the rest."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from rollbench.learner import loops
from rollbench.learner.kernels import Activation, Kernels, Program

# BLAS packs its operands and works in tiles, which pays only above about this size.
_THIN = 8
_CODES = {"linear": loops.LINEAR, "relu": loops.RELU, "tanh": loops.TANH}


class CPUKernels(Kernels):
    def product(self, a: Tensor, b: Tensor, out: Tensor) -> Program:
        a, b = (factor.expand(len(out), -1, -1) for factor in (a, b))
        return [call for copy in zip(a, b, out, strict=True) for call in _product(*copy)]

    def activate(self, out: Tensor, bias: Tensor, activation: Activation) -> Program:
        rows = out.flatten(0, 1).numpy()
        return [partial(loops.activate, rows, bias.view(-1).numpy(), _CODES[activation])]

    def slope(
        self, grad: Tensor, out: Tensor, bias_grad: Tensor | None, activation: Activation
    ) -> Program:
        grads, outs = grad.flatten(0, 1).numpy(), out.flatten(0, 1).numpy()
        sums = np.empty(len(grads), np.float32) if bias_grad is None else bias_grad.view(-1).numpy()
        return [partial(loops.slope, grads, outs, sums, _CODES[activation])]


def _product(a: Tensor, b: Tensor, out: Tensor) -> Program:
    if min(a.shape) <= _THIN and b.is_contiguous():
        transposed = not a.is_contiguous()
        factors = a.T if transposed else a
        if factors.is_contiguous():
            return [partial(loops.combine, factors.numpy(), transposed, b.numpy(), out.numpy())]
    if min(out.shape) <= _THIN and a.is_contiguous() and b.T.is_contiguous():
        return [partial(loops.dots, a.numpy(), b.T.numpy(), out.numpy())]
    return [partial(torch.mm, a, b, out=out)]
