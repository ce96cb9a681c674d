"""CPU versions of the learner's kernels: a matrix product and loops that numba compiles."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rollbench.core.metrics.device import Precision
from rollbench.core.models.distributions import View
from rollbench.learner.compute import loops
from rollbench.learner.compute.adam import BETA1, BETA2, Adam
from rollbench.learner.compute.compiled_programs import CompiledProgram, Helper
from rollbench.learner.compute.kernels import Activation, Kernels, Program, run
from rollbench.learner.compute.matmul import matmul
from rollbench.learner.networks.layers import Parameters

# `matmul` works in tiles, which is faster only if both sides of the result exceed this.
_THIN = 8
# With no more terms than this in each sum, starting a tile costs more than filling it.
_SHALLOW = 4
# `matmul` uses one thread. From this many multiplications, torch on several threads is faster.
_WORTH_TORCHS_THREADS = 100_000_000
# Work with fewer multiplications than this is too short to be worth waking a second thread.
_WORTH_A_THREAD = 4_000_000
_CODES = {"linear": loops.LINEAR, "relu": loops.RELU, "tanh": loops.TANH}


class CompiledAdam(Adam):
    """Adam with gradient clipping, computed on the CPU in one compiled loop."""

    def __init__(self, parameters: Parameters, eps: float, max_norm: float | None = None) -> None:
        super().__init__(parameters, eps, max_norm)
        self._arrays = [t.numpy() for t in (self.values, self.grad, self.mean, self.square)]
        self._steps = self.steps.numpy()

    def step(self, learning_rate: Tensor) -> None:
        values, grad, mean, square = self._arrays
        steps, shrink = float(self._steps) + 1, 1.0
        self._steps[...] = steps
        if self.max_norm is not None:
            self._norm = math.sqrt(loops.sum_of_squares(grad))
            shrink = min(1.0, self.max_norm / (self._norm + 1e-6))
        rate, debias = learning_rate.item() / (1 - BETA1**steps), 1 / (1 - BETA2**steps)
        constants = shrink, 1 - BETA1, 1 - BETA2, rate, debias, self.eps
        loops.adam(values, grad, mean, square, constants)


class CPUKernels(Kernels):
    """The kernels for a CPU. With two or more threads, twin networks run on one thread each.

    This stays fast when cores are busy. BLAS's own threads must all meet in every product, which
    makes an update several times slower than on one thread once an actor competes for one of
    their cores.
    """

    xp = np  # on a few thousand values, a NumPy call takes under half the time of a torch call
    adam = CompiledAdam
    lanes = 2

    def __init__(self, threads: int = 1, precision: Precision = "float32") -> None:
        super().__init__(precision)
        self.torch_threads = max(1, threads // 2)  # for each of the calling and helper threads
        self._helper = Helper(partial(_start_helper, self.torch_threads)) if threads > 1 else None

    def view(self, tensor: Tensor) -> View:
        return tensor.numpy()

    def twins(self, program: Callable[[slice], Program], work: int) -> Program:
        """Run each twin network's whole pass separately, so that activations stay in the cache."""
        return self.together([program(slice(0, 1)), program(slice(1, 2))], work)

    def together(self, programs: list[Program], work: int) -> Program:
        helper = self._helper if len(programs) == 2 and work >= _WORTH_A_THREAD else None
        whole = super().together(programs, work)
        if CompiledProgram.can_hold(whole):
            if helper:
                return [partial(helper.run_compiled, *map(CompiledProgram, programs))]
            # Programs without `work` are parts of a twin's pass, which is compiled as a whole.
            return [CompiledProgram(whole)] if work else whole
        if helper:
            return [partial(helper.run, *(partial(run, program) for program in programs))]
        return whole

    def fill(self, out: Tensor, value: int) -> Program:
        return [partial(loops.fill, out[0].numpy(), value)]

    def discounted_sums(self, terms: Tensor, discounts: Tensor) -> Tensor:
        return torch.from_numpy(loops.discounted_sums(terms.numpy(), discounts.numpy()))

    def take(self, source: Tensor, rows: Tensor) -> Tensor:
        return torch.from_numpy(source.numpy().take(rows.numpy(), axis=0))

    def float_product(self, a: Tensor, b: Tensor, out: Tensor) -> Program:
        return [compiled_product(a[0], b[0], out[0], self.torch_threads)]

    def activate(self, out: Tensor, bias: Tensor, activation: Activation) -> Program:
        return [partial(loops.activate, out[0].numpy(), bias[0].numpy(), _CODES[activation])]

    def activation_backward(
        self, grad: Tensor, out: Tensor, bias_grad: Tensor | None, activation: Activation
    ) -> Program:
        sums = np.empty(grad.shape[1], np.float32) if bias_grad is None else bias_grad[0].numpy()
        return [
            partial(
                loops.activation_backward, grad[0].numpy(), out[0].numpy(), sums, _CODES[activation]
            )
        ]


def compiled_product(a: Tensor, b: Tensor, out: Tensor, torch_threads: int) -> Callable[[], object]:
    """Return a function that computes out = a @ b with the best CPU kernel for these shapes.

    The choice depends on shapes and never on a timing, so results are reproducible.
    """
    if torch_threads > 1 and a.numel() * b.shape[1] >= _WORTH_TORCHS_THREADS:
        return partial(torch.mm, a, b, out=out)
    left, right, result = a.numpy(), b.numpy(), out.numpy()
    if min(result.shape) <= _THIN and left.flags.c_contiguous and right.flags.f_contiguous:
        return partial(loops.dots, left, right.T, result)
    if left.shape[1] <= _SHALLOW and right.flags.c_contiguous and result.flags.c_contiguous:
        return partial(loops.short_sums, left, right, result)
    return partial(matmul, left, right, result)


def _start_helper(torch_threads: int) -> None:
    torch.set_flush_denormal(True)
    torch.set_num_threads(torch_threads)
