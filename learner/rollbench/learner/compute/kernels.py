"""The torch operations from which the hand-written forward and backward passes are built."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from rollbench.core.metrics.device import Precision
from rollbench.core.models.distributions import View
from rollbench.learner.compute.adam import Adam, FusedAdam

Activation = Literal["linear", "relu", "tanh"]
Program = list[Callable[[], object]]
"""A list of calls whose buffers are already bound, so running it needs no checks or slicing."""

# From this inner dimension on, use `mm` for each network: `bmm` does not spread a long sum over the
# GPU.
_LONG_SUM = 1024
# If any side of a product is shorter than this, converting to bfloat16 costs more than it saves.
_MIN_BF16_SIDE = 128


def run(program: Program) -> None:
    for call in program:
        call()


class Kernels:
    """Builds the layer operations of a hand-written pass as `Program`s, for any torch device.

    Activations are `[copies, width, rows]`. `copies` is 1, or 2 for twins: two networks of the same
    shape, such as SAC's critics. `work` is a number of multiplications.
    """

    xp: Any = torch  # the module whose functions apply to a `View`
    adam: type[Adam] = FusedAdam
    lanes = 1  # how many programs `twins` asks for

    def __init__(self, precision: Precision = "float32") -> None:
        self.precision = precision

    def view(self, tensor: Tensor) -> View:
        return tensor

    def twins(self, program: Callable[[slice], Program], work: int) -> Program:
        """Return a program that runs a pass for both of two twin networks.

        Kernel launches are expensive on a GPU, so each kernel processes both networks at once.
        """
        return program(slice(2))

    def together(self, programs: list[Program], work: int) -> Program:
        """Combine independent programs into one. A subclass may run them in parallel.

        `work` is the approximate number of multiplications in each program.
        """
        return [call for program in programs for call in program]

    def fill(self, out: Tensor, value: int) -> Program:
        return [partial(out.fill_, value)]

    def product(self, a: Tensor, b: Tensor, out: Tensor) -> Program:
        """Return a program for the product out = a @ b, broadcasting over the first axis."""
        if self.precision == "float32" or min(*a.shape[1:], b.shape[2]) < _MIN_BF16_SIDE:
            return self.float_product(a, b, out)
        left, right, result = (torch.empty_like(x, dtype=torch.bfloat16) for x in (a, b, out))
        return [
            partial(left.copy_, a),
            partial(right.copy_, b),
            *Kernels.float_product(self, left, right, result),
            partial(out.copy_, result),
        ]

    def float_product(self, a: Tensor, b: Tensor, out: Tensor) -> Program:
        if a.shape[2] == 1:
            return [partial(torch.mul, a, b, out=out)]
        a, b = (factor.expand(len(out), -1, -1) for factor in (a, b))
        if a.shape[2] >= _LONG_SUM or len(out) == 1:
            copies = zip(a, b, out, strict=True)
            return [partial(torch.mm, left, right, out=result) for left, right, result in copies]
        return [partial(torch.bmm, a, b, out=out)]

    def activate(self, out: Tensor, bias: Tensor, activation: Activation) -> Program:
        """Return a program for out = activation(out + bias), with a bias of `[copies, width]`."""
        functions: dict[str, Program] = {"linear": [], "relu": [out.relu_], "tanh": [out.tanh_]}
        return [partial(out.add_, bias.unsqueeze(2)), *functions[activation]]

    def activation_backward(
        self, grad: Tensor, out: Tensor, bias_grad: Tensor | None, activation: Activation
    ) -> Program:
        """Return a program that backpropagates `grad`, in place, through an activation function.

        `out` is the activation's output. The result is also summed over rows into `bias_grad`.
        """
        program: Program = []
        if activation == "tanh":
            program += [partial(torch.ops.aten.tanh_backward, grad, out, grad_input=grad)]
        if activation == "relu":
            program += [partial(torch.ops.aten.threshold_backward, grad, out, 0, grad_input=grad)]
        if bias_grad is not None:
            program += [partial(torch.sum, grad, 2, out=bias_grad)]
        return program
