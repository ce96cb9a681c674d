"""The learner as a runtime sees it. This imports no torch."""

from collections.abc import Mapping
from typing import Protocol

from rollbench.core.data.batches import Batch, UpdateOutcome
from rollbench.core.data.spaces import Array
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.device import DeviceReport


class Learner(Protocol):
    """Each batch goes through `stage`, `launch` and `finish`.

    The next batch may be staged between `launch` and `finish`, which on a GPU overlaps its
    transfer with the running update. Any other order raises `RuntimeError`.
    """

    def weights(self) -> Weights:
        """The policy after the last finished update."""

    def stage(self, batch: Batch) -> None:
        """Copy a batch in. The caller may then reuse its arrays."""

    def launch(self) -> None:
        """Start the update on the staged batch. On a GPU this returns at once."""

    def finish(self) -> UpdateOutcome:
        """Wait for the update. Raises `RunFailed` if its weights or errors are not finite."""

    def state(self) -> dict[str, Array]:
        """A copy of all that carries over between updates, as plain arrays. None may be running."""

    def restore(self, state: Mapping[str, Array]) -> None:
        """Carry on from a `state`, before any batch. Raises `BadInput` if it does not fit.

        Versions count from 0 again, as the replay's do. Annealing and Adam go on where they were.
        """

    def report(self) -> DeviceReport: ...
