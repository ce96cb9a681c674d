"""The learner: takes batches through an update, in order, and checks what comes out."""

from typing import Protocol

import numpy as np

from rollbench.core.batches import Batch, Outcome
from rollbench.core.device_report import DeviceReport
from rollbench.core.errors import RunFailed
from rollbench.core.spaces import Floats
from rollbench.core.weights import Weights
from rollbench.learner.block import Block
from rollbench.learner.update import Update


class Executor(Protocol):
    """Runs an update on one kind of device. It is built warm, with the update's state untouched."""

    def host_block(self) -> Block:
        """Where to write the next batch."""

    def send(self, used: int) -> None:
        """Start moving that block's first `used` bytes to the device."""

    def launch(self) -> None: ...

    def wait(self) -> Floats:
        """The update's outputs, valid until the next launch."""

    def report(self) -> DeviceReport: ...


class Pipeline:
    """A `Learner`."""

    def __init__(
        self, update: Update, executor: Executor, policy_size: int, rng: np.random.Generator
    ) -> None:
        self.update = update
        self._executor, self._rng = executor, rng
        self._staged = self._running = False
        update.publish()
        self._weights = Weights(0, update.outputs[:policy_size].cpu().numpy().copy())

    def weights(self) -> Weights:
        return self._weights

    def stage(self, batch: Batch) -> None:
        if self._staged:
            raise RuntimeError("a batch is already staged")
        number = self._weights.version + self._running
        used = self.update.write(batch, self._executor.host_block(), number, self._rng)
        self._executor.send(used)
        self._staged = True

    def launch(self) -> None:
        if self._running or not self._staged:
            raise RuntimeError("launch needs a staged batch, and the previous update finished")
        self._executor.launch()
        self._staged, self._running = False, True

    def finish(self) -> Outcome:
        if not self._running:
            raise RuntimeError("no update was launched")
        outputs, self._running = self._executor.wait(), False
        version, size = self._weights.version + 1, len(self._weights.flat)
        if not np.isfinite(outputs).all():
            raise RunFailed(
                f"training diverged: update {version} gave numbers that are not finite. Check the "
                "environment for NaN or huge observations and rewards, or lower --learning-rate."
            )
        self._weights = Weights(version, outputs[:size].copy())
        return Outcome(self._weights, outputs[size:].copy())

    def report(self) -> DeviceReport:
        return self._executor.report()
