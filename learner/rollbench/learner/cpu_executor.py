"""Running an update on the CPU."""

from rollbench.core.device_report import DeviceReport
from rollbench.core.spaces import Floats
from rollbench.learner.block import Block
from rollbench.learner.update import Update, warm_up


class CPUExecutor:
    """An `Executor`. An update is over when `launch` returns, so batches need no second buffer."""

    def __init__(self, update: Update, threads: int) -> None:
        self._update, self._threads = update, threads
        warm_up(update)

    def host_block(self) -> Block:
        return self._update.inputs

    def send(self) -> None:
        pass

    def launch(self) -> None:
        self._update.run()

    def wait(self) -> Floats:
        return self._update.outputs.numpy()

    def report(self) -> DeviceReport:
        return DeviceReport("cpu", self._threads)
