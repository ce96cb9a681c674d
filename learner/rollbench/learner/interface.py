"""The interface through which a runtime drives the learner. This module does not import torch."""

from collections.abc import Mapping
from typing import Protocol

from rollbench.core.data.batches import ReplayBatch, UpdateOutcome
from rollbench.core.data.spaces import Array
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.device import DeviceReport


class Learner(Protocol):
    """Trains a policy on batches. Each batch goes through `stage`, `launch` and `finish`.

    The next batch may be staged between `launch` and `finish`, which on a GPU overlaps its transfer
    with the running update. Any other order raises `RuntimeError`.
    """

    def weights(self) -> Weights:
        """Return the policy's weights as of the last finished update."""

    def stage(self, batch: ReplayBatch) -> None:
        """Copy a batch into the learner's input buffers. The caller may then reuse its arrays."""

    def launch(self) -> None:
        """Start the update on the staged batch. On a GPU this returns without waiting for it."""

    def finish(self) -> UpdateOutcome:
        """Wait for the running update to end, and return its new weights and per-row errors.

        Raises `RunFailed` if any of them is NaN or infinite.
        """

    def state(self) -> dict[str, Array]:
        """Return a copy of the networks, optimizers and statistics, as arrays for a checkpoint.

        No update may be running.
        """

    def restore(self, state: Mapping[str, Array]) -> None:
        """Load a checkpoint that `state` returned. Call this before staging any batch.

        Weight versions count from 0 again, as they do in the replay. The learning rate schedule and
        Adam continue where they stopped. Raises `BadInput` if the checkpoint does not fit.
        """

    def report(self) -> DeviceReport: ...
