"""Valid and invalid networks, as a user might pass them to --network."""

import math
from copy import deepcopy

import torch
from torch import nn


class Small(nn.Module):
    """A network that has every kind of tensor that is not trained."""

    def __init__(self, shapes):
        super().__init__()
        each = shapes.values() if isinstance(shapes, dict) else [shapes]
        self.first = nn.Linear(sum(map(math.prod, each)), 24)
        self.norm = nn.LayerNorm(24)
        self.unused = nn.Linear(2, 2)
        self.frozen = nn.Parameter(torch.rand(24) + 0.5, requires_grad=False)
        self.register_buffer("order", torch.randperm(24))
        self.register_buffer("floor", torch.full((24,), -math.inf))

    def forward(self, obs):
        x = torch.cat([v.flatten(1) for v in (obs.values() if isinstance(obs, dict) else [obs])], 1)
        x = self.norm(self.first(x) * self.frozen).tanh()
        return x.index_select(1, self.order).maximum(self.floor)


def _after_a_layer(*layers):
    return lambda shape: nn.Sequential(nn.Linear(shape[0], 16), *deepcopy(layers))


class _Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


plain = _after_a_layer()
dropout = _after_a_layer(nn.Dropout(0.5))
batch_norm = _after_a_layer(nn.BatchNorm1d(16))
mixes_rows = _after_a_layer(_Apply(lambda x: x.softmax(0)))
one_axis = _after_a_layer(nn.Flatten(0))
squeezes = _after_a_layer(_Apply(torch.squeeze))
a_pair = _after_a_layer(_Apply(lambda x: (x, x)))
detached = _after_a_layer(_Apply(torch.detach))


def doubles(shape):
    return nn.Linear(shape[0], 4).double()


def wrong_width(shape):
    return nn.Linear(99, 4)


def no_parameters(shape):
    return nn.Flatten()


def no_arguments():
    return nn.Linear(4, 4)


def no_module(shape):
    return 7


def raises(shape):
    raise KeyError("typo")


class Viewing(nn.Module):
    """`view` fails on a convolution's output that is in the channels-last format."""

    def __init__(self, shapes):
        super().__init__()
        self.convolution = nn.Conv2d(shapes["eye"][0], 3, 3, 2)

    def forward(self, obs):
        return self.convolution(obs["eye"]).view(len(obs["eye"]), -1).tanh()
