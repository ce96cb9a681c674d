"""Runs the learner's update on the CPU."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch

from rollbench.core.data.spaces import Floats
from rollbench.core.metrics.device import Compute, DeviceReport
from rollbench.learner.compute.block import Block
from rollbench.learner.compute.device import cpu_reason
from rollbench.learner.compute.matmul import KERNEL
from rollbench.learner.compute.operators import compiled_operators
from rollbench.learner.compute.update import Update, warm_up


class CPUExecutor:
    """Runs each update synchronously inside `launch`, so batches need only one input buffer."""

    def __init__(self, update: Update, compute: Compute, compiled: bool) -> None:
        self._update, self._compute, self._compiled = update, compute, compiled
        self._operators = compiled_operators if compiled and update.autograd else nullcontext
        warm_up(update, lambda: self.launch(steps=1))

    def host_block(self) -> Block:
        return self._update.inputs

    def send(self, used: int) -> None:
        pass

    def launch(self, steps: int | None = None) -> None:
        # Silence NumPy's warnings, because `checked_outcome` reports NaN and infinity afterwards.
        with denormals_flushed(), self._operators(), np.errstate(all="ignore"):
            self._update.run(steps)

    def wait(self) -> Floats:
        return self._update.outputs.numpy()

    def report(self) -> DeviceReport:
        return DeviceReport(
            "cpu",
            self._compute.threads,
            cpu_reason=cpu_reason(self._compute.device),
            precision=self._compute.precision,
            kernel=KERNEL if self._compiled else "torch",
        )


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Make the calling thread treat denormal floats as zero inside this context.

    Adam's moments for a dead unit decay into denormals, on which many CPUs are very slow. The
    previous mode is restored afterwards, because an env may run on the same thread.
    """
    before = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)
