"""Multilayer perceptrons whose parameters are views of one flat tensor."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

Shape = tuple[int, ...]

_ALIGNMENT = 16  # floats; cuBLAS keeps its fastest kernels for aligned operands


@dataclass(frozen=True)
class Layer:
    """The same layer of one network, or of two twins. It computes `x @ weight + bias`."""

    weight: Tensor  # [copies, inputs, outputs]
    bias: Tensor  # [copies, 1, outputs]

    @property
    def grad(self) -> "Layer":
        return Layer(grad_of(self.weight), grad_of(self.bias))


class Parameters:
    """Tensors that share one optimiser. The `.grad` of each is its part of `flat_grad`.

    `adopted` are a module's parameters, which move into `flat` with their values.
    """

    def __init__(
        self, shapes: Sequence[Shape], device: torch.device, adopted: Sequence[Tensor] = ()
    ) -> None:
        own, shapes = len(shapes), [*shapes, *(tuple(tensor.shape) for tensor in adopted)]
        lengths = [-(-math.prod(shape) // _ALIGNMENT) * _ALIGNMENT for shape in shapes]
        self.flat = torch.zeros(sum(lengths), device=device)
        self.flat_grad = torch.zeros_like(self.flat)
        self.tensors: list[Tensor] = []
        parts = zip(shapes, self.flat.split(lengths), self.flat_grad.split(lengths), strict=True)
        for shape, values, grads in parts:
            # `.data` gives each its own version counter, as separate parameters would have.
            tensor = values[: math.prod(shape)].view(shape).data
            tensor.grad = grads[: math.prod(shape)].view(shape)
            self.tensors.append(tensor)
        for parameter, place in zip(adopted, self.tensors[own:], strict=True):
            parameter.data, parameter.grad = place.copy_(parameter.detach()), place.grad
        del self.tensors[own:]
        self.leaves = [*self.tensors, *adopted]  # all that autograd differentiates by

    def layers(self) -> list[Layer]:
        """The tensors in pairs. An odd one at the end is left out."""
        return [Layer(*pair) for pair in zip(self.tensors[::2], self.tensors[1::2], strict=False)]


def grad_of(tensor: Tensor) -> Tensor:
    assert tensor.grad is not None, "only the tensors of `Parameters` have one"
    return tensor.grad


def layer_shapes(copies: int, widths: Sequence[int]) -> list[Shape]:
    return [s for i, o in pairwise(widths) for s in ((copies, i, o), (copies, 1, o))]


def forward(
    layers: Sequence[Layer], x: Tensor, activation: Callable[[Tensor], Tensor], copy: int = 0
) -> Tensor:
    """One of the twins on `[n, inputs]`, with the activation between its layers."""
    for depth, layer in enumerate(layers):
        x = torch.addmm(layer.bias[copy], activation(x) if depth else x, layer.weight[copy])
    return x


def init_orthogonal(layer: Layer, gain: float, rng: np.random.Generator) -> None:
    """Saxe et al. 2014. The bias stays zero."""
    _, inputs, outputs = layer.weight.shape
    for weight in layer.weight:
        draws = rng.standard_normal((max(inputs, outputs), min(inputs, outputs)), np.float32)
        q, r = torch.linalg.qr(torch.from_numpy(draws))
        q *= gain * r.diagonal().sign()  # without the signs, QR favours some directions
        weight.copy_(q if inputs >= outputs else q.T)


def init_uniform(layer: Layer, rng: np.random.Generator) -> None:
    """The default of `torch.nn.Linear`."""
    bound = layer.weight.shape[1] ** -0.5
    for tensor in (layer.weight, layer.bias):
        tensor.copy_(torch.from_numpy(rng.uniform(-bound, bound, tuple(tensor.shape))))
