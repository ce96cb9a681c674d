"""Hand-written forward and backward passes through an MLP, over preallocated buffers.

Activations are `[copies, width, rows]`. With the rows last, every inner loop is long and
contiguous, however small the observation or the action is.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from rollbench.learner.compute.kernels import Activation, Kernels, Program
from rollbench.learner.networks.layers import Layer

_WIDE_INPUT = 32
_FIRST = slice(1)


def input_buffer(copies: int, width: int, rows: int, device: torch.device) -> Tensor:
    """Allocate the `[copies, width, rows]` input of a pass.

    A wide input is stored row by row, as it arrives, because the matrix product transposes it more
    cheaply than a copy would.
    """
    if width >= _WIDE_INPUT:
        return torch.zeros(copies, rows, width, device=device).mT
    return torch.zeros(copies, width, rows, device=device)


class Pass:
    """The buffers and programs for the forward and backward pass of a stack of layers on `x`.

    Two twin networks may share one input. One network may also run on two inputs, and then the
    gradient flows only through the first. `lane` is the slice of the first axis, the copies, that a
    program computes.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        activations: Sequence[Activation],
        x: Tensor,
        kernels: Kernels,
    ) -> None:
        self._layers, self._activations, self._kernels = layers, activations, kernels
        copies, rows = len(layers[0].weight), x.shape[2]
        widths = [layer.weight.shape[2] for layer in layers]
        self._values = [x, *(x.new_zeros(max(copies, len(x)), width, rows) for width in widths)]
        self._grads = [x.new_zeros(copies, width, rows) for width in widths]
        # The number of multiplications in one copy's forward pass.
        self.work = rows * sum(layer.weight[0].numel() for layer in layers)
        self.out = self._values[-1]
        # The caller fills this, and the backward pass overwrites it.
        self.out_grad = self._grads[-1]

    def forward(self, lane: slice = _FIRST) -> Program:
        program: Program = []
        for depth, layer in enumerate(self._layers):
            weight, bias = _part(layer.weight, lane), _part(layer.bias, lane)
            x, out = (_part(values, lane) for values in self._values[depth : depth + 2])
            program += self._kernels.product(weight.mT, x, out)
            program += self._kernels.activate(out, bias[:, 0], self._activations[depth])
        return program

    def backward(
        self,
        lane: slice = _FIRST,
        x_grad: Tensor | None = None,
        learn: bool = True,
        in_a_lane: bool = False,
    ) -> Program:
        """Return a program that backpropagates `out_grad` through the layers.

        It writes the parameters' gradients if `learn` is true, and the input's gradient if `x_grad`
        is given. An `x_grad` narrower than `x` receives the gradient of the last features of `x`.
        `in_a_lane` says that a single network's program will be part of a twin's.
        """
        kernels = self._kernels
        program: Program = []
        for depth, layer in reversed(list(enumerate(self._layers))):
            x, out = (_part(values, lane) for values in self._values[depth : depth + 2])
            grad, below = self._grads[depth][lane], self._grads[depth - 1] if depth else x_grad
            bias_grad = layer.grad.bias[lane, 0] if learn else None
            program += kernels.activation_backward(grad, out, bias_grad, self._activations[depth])
            products = [kernels.product(x, grad.mT, layer.grad.weight[lane])] if learn else []
            if below is not None:
                weight = layer.weight[lane, -below.shape[1] :]
                products.append(kernels.product(weight, grad, below[lane]))
            # Twin networks already use both threads. A single network runs its two products in
            # parallel instead.
            work = 0 if in_a_lane or len(layer.weight) > 1 else layer.weight.numel() * x.shape[2]
            program += kernels.together(products, work)
        return program


def _part(tensor: Tensor, lane: slice) -> Tensor:
    """Select a lane's copies from a tensor, unless it has one copy that all lanes share."""
    return tensor if len(tensor) == 1 else tensor[lane]
