"""The workloads that rollbench and its peers both run, and checks that a peer really ran them."""

import math
from typing import Any

from torch import nn


class Ppo:
    ENV = "CartPole-v1"
    ENVS = 64
    HIDDEN = (64, 64)
    BATCH = 4096
    MINIBATCH = 1024
    EPOCHS = 4
    STEPS_PER_UPDATE = EPOCHS * BATCH // MINIBATCH
    POLICY = "4>64 tanh 64>64 tanh 64>2"
    VALUE = "4>64 tanh 64>64 tanh 64>1"


class PpoPixels:
    ENVS = 8
    BATCH = 512
    MINIBATCH = 256
    EPOCHS = 4
    NETWORK = "conv2d relu conv2d relu conv2d relu flatten 3136>512 relu 512>6"


class Sac:
    ENV = "Pendulum-v1"
    ENVS = 8
    HIDDEN = (256, 256)
    BATCH = 256
    SAMPLES_PER_INSERT = 32
    CAPACITY = 100_000
    PREFILL = 1000
    ACTOR = "3>256 relu 256>256 relu 256>2"
    CRITIC = "4>256 relu 256>256 relu 256>1"


class Dqn:
    ENV = "CartPole-v1"
    ENVS = 8
    HIDDEN = (256, 256)
    BATCH = 256
    SAMPLES_PER_INSERT = 32
    CAPACITY = 100_000
    PREFILL = 1000
    TARGET_PERIOD = 200  # The number of gradient steps between updates of the target network.


def expect(**checks: tuple[Any, Any]) -> dict[str, Any]:
    """Check that each named (found, wanted) pair is equal, and return the found values."""
    for name, (found, wanted) in checks.items():
        same = math.isclose(found, wanted) if isinstance(found, float) else found == wanted
        if not same:
            raise AssertionError(
                f"the peer did not run the matched workload: {name} is {found!r}, not {wanted!r}"
            )
    return {name: found for name, (found, _) in checks.items()}


def layers(*parts: nn.Module) -> str:
    """Describe the layers of these network parts, in the format of `Ppo.POLICY`."""
    leaves = [layer for part in parts for layer in part.modules() if not list(layer.children())]
    return " ".join(
        f"{layer.in_features}>{layer.out_features}"
        if isinstance(layer, nn.Linear)
        else type(layer).__name__.lower()
        for layer in leaves
    )


def dtypes(network: nn.Module) -> str:
    return " ".join(sorted({str(parameter.dtype) for parameter in network.parameters()}))
