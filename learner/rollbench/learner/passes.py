"""Forward and backward passes through layers, written out over preallocated buffers.

Activations are `[copies, width, rows]`. With the rows last, every loop is long and contiguous,
however narrow the observation or the action.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from rollbench.learner.kernels import Activation, Kernels, Program
from rollbench.learner.networks import Layer

_WIDE_INPUT = 32


def input_buffer(copies: int, width: int, rows: int, device: torch.device) -> Tensor:
    """A wide input is stored row by row, as it arrives, since BLAS transposes it for nothing."""
    if width >= _WIDE_INPUT:
        return torch.zeros(copies, rows, width, device=device).mT
    return torch.zeros(copies, width, rows, device=device)


class Pass:
    """Layers applied to `x`, each followed by its activation.

    Twins may share one copy of `x`. One network may also run on two copies of it, and then the
    gradient flows through the first alone.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        activations: Sequence[Activation],
        x: Tensor,
        kernels: Kernels,
    ) -> None:
        self._layers, self._activations, self._kernels = layers, activations, kernels
        self._values = [x]
        self.forward: Program = []
        for layer, activation in zip(layers, activations, strict=True):
            copies, _, width = layer.weight.shape
            out = x.new_zeros(max(copies, len(x)), width, x.shape[2])
            self.forward += kernels.product(layer.weight.mT, self._values[-1], out)
            self.forward += kernels.activate(out, layer.bias[:, 0], activation)
            self._values.append(out)
        self._grads = [torch.zeros_like(out[:copies]) for out in self._values[1:]]
        self.out = self._values[-1]
        self.out_grad = self._grads[-1]  # the caller fills it, and a backward pass overwrites it

    def backward(self, learn: bool, x_grad: Tensor | None = None) -> Program:
        """From `out_grad` to the layers' gradients if `learn`, and to `x_grad` if it is given.

        An `x_grad` narrower than `x` receives the gradient of its last features.
        """
        kernels, copies = self._kernels, len(self.out_grad)
        program: Program = []
        for depth, layer in reversed(list(enumerate(self._layers))):
            x, out = self._values[depth][:copies], self._values[depth + 1][:copies]
            grad, below = self._grads[depth], self._grads[depth - 1] if depth else x_grad
            bias_grad = layer.grad.bias[:, 0] if learn else None
            program += kernels.slope(grad, out, bias_grad, self._activations[depth])
            if learn:
                program += kernels.product(x, grad.mT, layer.grad.weight)
            if below is not None:
                program += kernels.product(layer.weight[:, -below.shape[1] :], grad, below)
        return program
