"""The learner as a runtime sees it."""

from typing import Protocol

from rollbench.core.batches import Batch, Outcome
from rollbench.core.device_report import DeviceReport
from rollbench.core.weights import Weights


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

    def finish(self) -> Outcome:
        """Wait for the update. Raises `RunFailed` if its weights or errors are not finite."""

    def report(self) -> DeviceReport: ...
