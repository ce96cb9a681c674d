"""Multilayer perceptrons whose parameters are views of one flat tensor."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

Shape = tuple[int, ...]

_ALIGNMENT = 16  # in floats; cuBLAS uses its fastest kernels only on aligned operands


@dataclass(frozen=True)
class Layer:
    """A linear layer, `x @ weight + bias`, of one network or of two stacked twin networks."""

    weight: Tensor  # [copies, inputs, outputs]
    bias: Tensor  # [copies, 1, outputs]

    @property
    def grad(self) -> "Layer":
        return Layer(grad_of(self.weight), grad_of(self.bias))


class Parameters:
    """The parameters of one optimizer, stored as views of one flat tensor.

    Each parameter's `.grad` is the matching view of `flat_grad`. `shapes` creates new parameters.
    `adopted` are a torch module's existing parameters, which move into `flat` with their values.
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
        # Every tensor that autograd computes a gradient for.
        self.leaves = [*self.tensors, *adopted]

    def layers(self) -> list[Layer]:
        """Pair up the tensors as the weights and biases of layers, ignoring an odd last one."""
        return [Layer(*pair) for pair in zip(self.tensors[::2], self.tensors[1::2], strict=False)]


def grad_of(tensor: Tensor) -> Tensor:
    assert tensor.grad is not None, "only tensors that belong to a `Parameters` have a gradient"
    return tensor.grad


def layer_shapes(copies: int, widths: Sequence[int]) -> list[Shape]:
    return [s for i, o in pairwise(widths) for s in ((copies, i, o), (copies, 1, o))]


def forward(
    layers: Sequence[Layer], x: Tensor, activation: Callable[[Tensor], Tensor], copy: int = 0
) -> Tensor:
    """Run an MLP on `[n, inputs]`, with the activation after every layer but the last.

    `copy` selects one of two twin networks.
    """
    for depth, layer in enumerate(layers):
        x = torch.addmm(layer.bias[copy], activation(x) if depth else x, layer.weight[copy])
    return x


def init_orthogonal(layer: Layer, gain: float, rng: np.random.Generator) -> None:
    """Initialise a layer's weights as a random orthogonal matrix × `gain` (Saxe et al. 2014)."""
    _, inputs, outputs = layer.weight.shape
    for weight in layer.weight:
        draws = rng.standard_normal((max(inputs, outputs), min(inputs, outputs)), np.float32)
        q, r = torch.linalg.qr(torch.from_numpy(draws))
        q *= gain * r.diagonal().sign()  # without this sign correction, QR favours some directions
        weight.copy_(q if inputs >= outputs else q.T)


def init_uniform(layer: Layer, rng: np.random.Generator) -> None:
    """Initialise a layer as `torch.nn.Linear` does: uniformly within ±1/√inputs."""
    bound = layer.weight.shape[1] ** -0.5
    for tensor in (layer.weight, layer.bias):
        tensor.copy_(torch.from_numpy(rng.uniform(-bound, bound, tuple(tensor.shape))))
