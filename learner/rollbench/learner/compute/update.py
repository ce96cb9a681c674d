"""The interface that a built-in algorithm implements so that it can run on any device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from rollbench.core.data.batches import ReplayBatch
from rollbench.core.models.distributions import View
from rollbench.core.models.policy import PolicySpec
from rollbench.learner.compute.block import Block
from rollbench.learner.compute.kernels import Kernels
from rollbench.learner.networks.preprocessing import Preprocessor


class Networks(Protocol):
    """An algorithm's networks, of which the actors need only the policy."""

    def published(self) -> list[Tensor]:
        """Return the policy's tensors, flattened, in the order in which actors load them."""


class Update(ABC):
    """An algorithm's training on one batch, from fixed input buffers to a fixed output buffer.

    Everything that varies between updates is an input, including random numbers and the learning
    rate. So `run` can be captured as a CUDA graph, and a seed draws the same numbers on any device.
    """

    autograd: bool  # true if gradients come from autograd, false if they are hand-written
    inputs: Block
    outputs: Tensor  # the policy's flat weights, then one error per row, then the diagnostics
    diagnostics: tuple[str, ...]  # the names of the diagnostics in `outputs`
    networks: Networks
    preprocessor: Preprocessor
    _policy: Tensor  # the view of `outputs` that holds the policy's weights

    @abstractmethod
    def state(self) -> list[Tensor]:
        """Return every tensor that carries over from one update to the next."""

    @abstractmethod
    def write(self, batch: ReplayBatch, into: Block, number: int, rng: np.random.Generator) -> int:
        """Write a batch into a host buffer laid out like `inputs`, and return the bytes used.

        `number` is the count of earlier updates, which schedules such as the learning rate need.
        """

    @abstractmethod
    def run(self, steps: int | None = None) -> None:
        """Train on `inputs` and fill `outputs`, without ever synchronising with the device.

        `steps` limits the number of gradient steps, for a quick warm-up.
        """

    @torch.no_grad()
    def publish(self) -> None:
        """Write the policy's current weights to the start of `outputs`."""
        torch.cat(self.preprocessor.published(self.networks.published()), out=self._policy)


def warm_up(update: Update, run: Callable[[], None]) -> None:
    """Run an update once to compile code and allocate memory, and then restore its state."""
    saved = [tensor.clone() for tensor in update.state()]
    run()
    for tensor, before in zip(update.state(), saved, strict=True):
        tensor.copy_(before)


def by_autograd(spec: PolicySpec, kernels: Kernels | None) -> bool:
    """Return whether an update must use autograd instead of hand-written gradients.

    Only the built-in MLP has hand-written gradients, and they need `kernels`.
    """
    return kernels is None or spec.encoder is not None or spec.memory is not None


def write_scalars(values: Iterable[View], out: View) -> None:
    """Write scalars into consecutive entries of `out`, without synchronising with the device."""
    for index, value in enumerate(values):
        out[index] = value
