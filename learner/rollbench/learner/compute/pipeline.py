"""The learner for the built-in algorithms, which runs each batch's update and checks its result."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
import torch

from rollbench.core.data.batches import ReplayBatch, UpdateOutcome
from rollbench.core.data.spaces import Array, Floats
from rollbench.core.data.weights import Weights
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.metrics.device import DeviceReport
from rollbench.core.models.policy import PolicySpec
from rollbench.learner.compute.block import Block
from rollbench.learner.compute.update import Update


class Executor(Protocol):
    """Runs an update on one kind of device.

    Its constructor warms the update up without changing the networks or optimizers.
    """

    def host_block(self) -> Block:
        """Return the host buffer into which the next batch must be written."""

    def send(self, used: int) -> None:
        """Start copying the first `used` bytes of the host buffer to the device."""

    def launch(self) -> None: ...

    def wait(self) -> Floats:
        """Wait for the update and return its outputs, which stay valid until the next launch."""

    def report(self) -> DeviceReport: ...


class PipelinedLearner:
    """Runs updates on an executor, overlapping each batch's transfer with the update before it."""

    def __init__(
        self, update: Update, executor: Executor, spec: PolicySpec, rng: np.random.Generator
    ) -> None:
        self.update = update
        self._executor, self._spec, self._rng = executor, spec, rng
        self._staged = self._running = False
        self._earlier_updates = 0  # updates made before the restored checkpoint was saved
        self._weights = self._first_weights()

    def weights(self) -> Weights:
        return self._weights

    def stage(self, batch: ReplayBatch) -> None:
        if self._staged:
            raise RuntimeError("a batch is already staged: call launch() before staging another")
        number = self._earlier_updates + self._weights.version + self._running
        used = self.update.write(batch, self._executor.host_block(), number, self._rng)
        self._executor.send(used)
        self._staged = True

    def launch(self) -> None:
        if self._running or not self._staged:
            raise RuntimeError("call stage(), and finish() any running update, before launch()")
        self._executor.launch()
        self._staged, self._running = False, True

    def finish(self) -> UpdateOutcome:
        if not self._running:
            raise RuntimeError("no update is running: call launch() before finish()")
        outputs, self._running = self._executor.wait(), False
        outcome = checked_outcome(outputs, self._weights, self.update.diagnostics)
        self._weights = outcome.weights
        return outcome

    def report(self) -> DeviceReport:
        return self._executor.report()

    def state(self) -> dict[str, Array]:
        if self._running:
            raise RuntimeError("cannot save the state during an update: call finish() first")
        return {
            "networks": np.array(self._spec.summary),
            "updates": np.array(self._earlier_updates + self._weights.version),
            "random": np.array(json.dumps(self._rng.bit_generator.state)),
            **{name: t.cpu().numpy().copy() for name, t in self._tensors().items()},
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        if self._staged or self._running:
            raise RuntimeError("cannot restore a checkpoint while a batch is staged or in training")
        _check_fit(state, self.state())
        try:
            self._rng.bit_generator.state = json.loads(str(state["random"]))
        except (ValueError, TypeError, KeyError, OverflowError):
            raise BadInput("the checkpoint is damaged: its random state cannot be read") from None
        for name, tensor in self._tensors().items():
            # Copy in place, because a CUDA graph holds the tensor's address.
            tensor.copy_(torch.tensor(state[name]))
        self._earlier_updates = int(state["updates"])
        self._weights = self._first_weights()

    def _tensors(self) -> dict[str, torch.Tensor]:
        return {f"tensor_{index}": tensor for index, tensor in enumerate(self.update.state())}

    def _first_weights(self) -> Weights:
        self.update.publish()
        return Weights(0, self.update.outputs[: self._spec.size].cpu().numpy().copy())


def checked_outcome(outputs: Floats, before: Weights, names: Sequence[str] = ()) -> UpdateOutcome:
    """Split an update's flat outputs into new weights, per-row errors and named diagnostics.

    `before` is the previous weights. Raises `RunFailed` if a weight or an error is not finite.
    """
    version, size, end = before.version + 1, len(before.flat), len(outputs) - len(names)
    if not np.isfinite(outputs[:end]).all():
        raise RunFailed(
            f"training diverged: update {version} produced NaN or infinite weights or errors. "
            "Check the env for NaN or huge observations and rewards, or lower --learning-rate."
        )
    named = zip(names, outputs[end:].tolist(), strict=True)
    diagnostics = {name: value for name, value in named if math.isfinite(value)}
    return UpdateOutcome(
        Weights(version, outputs[:size].copy()), outputs[size:end].copy(), diagnostics
    )


def _check_fit(given: Mapping[str, Array], own: Mapping[str, Array]) -> None:
    if "networks" in given and str(given["networks"]) != str(own["networks"]):
        raise BadInput(
            f"the checkpoint holds {given['networks']}, but this run trains {own['networks']}. "
            "Use the env, algorithm and network that the checkpoint was saved with."
        )
    for name, array in own.items():
        found = given.get(name)
        if found is None or (found.shape, found.dtype.kind) != (array.shape, array.dtype.kind):
            raise BadInput(
                f"the checkpoint does not fit this learner: its array {name} is missing, or has "
                "the wrong shape or type. Resume with the settings that it was saved with."
            )
        if found.dtype.kind == "f" and not np.isfinite(found).all():
            raise BadInput(
                f"the checkpoint is damaged: its array {name} has NaN or infinite values"
            )
