"""The built-in encoder for observations that hold images."""

import math

import torch
from torch import Tensor, nn

Shape = tuple[int, ...]

_NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # channels, kernel, stride (Mnih et al. 2015)
_NATURE_LEAST_SIDE = 36
_NATURE_FEATURES, _SMALL_FEATURES, _VECTOR_FEATURES = 512, 128, 64


class CNN(nn.Module):
    """The default image encoder.

    Each image passes through its own convolutions, and all other inputs through one linear layer. A
    final linear layer combines the results.
    """

    def __init__(self, shapes: Shape | dict[str, Shape], images: list[str]) -> None:
        super().__init__()
        named = shapes if isinstance(shapes, dict) else {"": shapes}
        self._images = images
        self._others = [name for name in named if name not in images]
        self.convolutions = nn.ModuleList(_convolutions(named[name]) for name in images)
        width = sum(
            stack(torch.zeros(1, *named[name])).shape[1]
            for stack, name in zip(self.convolutions, images, strict=True)
        )
        if self._others:
            inputs = sum(math.prod(named[name]) for name in self._others)
            self.vector = nn.Sequential(nn.Linear(inputs, _VECTOR_FEATURES), nn.ReLU())
            width += _VECTOR_FEATURES
        large = any(_is_large(named[name]) for name in images)
        self.join = nn.Linear(width, _NATURE_FEATURES if large else _SMALL_FEATURES)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, obs: Tensor | dict[str, Tensor]) -> Tensor:
        named = obs if isinstance(obs, dict) else {"": obs}
        stacks = zip(self.convolutions, self._images, strict=True)
        features = [stack(named[name]) for stack, name in stacks]
        if self._others:
            features.append(self.vector(torch.cat([named[n].flatten(1) for n in self._others], 1)))
        return torch.relu(self.join(torch.cat(features, 1)))


def least_weights(image: Shape) -> int:
    """Return a lower bound on the number of weights that the CNN needs for an image shape.

    Only the final linear layer is counted, because it alone grows with the image's area.
    """
    if not _is_large(image):
        return 0
    sides = image[1:]
    for _, kernel, stride in _NATURE:
        sides = tuple((side - kernel) // stride + 1 for side in sides)
    return math.prod(sides) * _NATURE[-1][0] * _NATURE_FEATURES


def _is_large(shape: Shape) -> bool:
    return min(shape[1:]) >= _NATURE_LEAST_SIDE


def _convolutions(shape: Shape) -> nn.Sequential:
    large, channels = _is_large(shape), shape[0]
    small = ((16, 3, 2 if max(shape[1:]) > 16 else 1), (32, 3, 2))
    layers: list[nn.Module] = []
    for outputs, kernel, stride in _NATURE if large else small:
        layers += [
            nn.Conv2d(channels, outputs, kernel, stride, 0 if large else 1),
            nn.ReLU(inplace=True),
        ]
        channels = outputs
    # Flatten before the last ReLU, whose backward pass is slow if its input and its gradient have
    # different memory formats.
    return nn.Sequential(*layers[:-1], nn.Flatten(), nn.ReLU())
