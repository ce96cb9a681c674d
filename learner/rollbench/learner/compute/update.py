"""What an algorithm provides, so that it can run on any device."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np
from torch import Tensor

from rollbench.core.data.batches import Batch
from rollbench.core.models.distributions import View
from rollbench.core.models.policy import PolicySpec
from rollbench.learner.compute.block import Block
from rollbench.learner.compute.kernels import Kernels


class Update(Protocol):
    """One update as a function from fixed input buffers to fixed output buffers.

    All that varies between updates, random draws and the learning rate included, is an input.
    So `run` can be captured as a CUDA graph, and a seed means the same on every device.
    """

    autograd: bool  # whether its gradients are autograd's, or written out
    inputs: Block
    outputs: Tensor  # the policy as `PolicySpec` lays it out, one error per row, and diagnostics
    diagnostics: tuple[str, ...]  # their names

    def state(self) -> list[Tensor]:
        """Every tensor that carries over from one update to the next."""

    def write(self, batch: Batch, into: Block, number: int, rng: np.random.Generator) -> int:
        """Fill a host block like `inputs` for the update that follows `number` others.

        Returns how many of its leading bytes are in use.
        """

    def run(self, steps: int | None = None) -> None:
        """Train on `inputs` and fill `outputs`, without ever waiting for the device.

        A warm-up may stop after some gradient `steps`.
        """

    def publish(self) -> None:
        """Write the present policy to `outputs`."""


def warm_up(update: Update, run: Callable[[], None]) -> None:
    """Run once on whatever the inputs hold, to compile and allocate, and then undo it."""
    saved = [tensor.clone() for tensor in update.state()]
    run()
    for tensor, before in zip(update.state(), saved, strict=True):
        tensor.copy_(before)


def by_autograd(spec: PolicySpec, kernels: Kernels | None) -> bool:
    """Only the built-in MLP has its derivatives written out, and the reference has no kernels."""
    return kernels is None or spec.encoder is not None or spec.memory is not None


def record(values: Iterable[View], out: View) -> None:
    """Write single numbers into `out`, without waiting for a device."""
    for index, value in enumerate(values):
        out[index] = value
