"""Writes a training run's diagnostics and evaluations for TensorBoard."""

from pathlib import Path

from rollbench.core.data.checkpoint import Counters
from rollbench.core.errors import BadInput
from rollbench.runtime.progress import Progress

FOLDER = "tensorboard"


def check_installed() -> None:
    try:
        import tensorboard  # noqa: F401
    except ImportError:
        raise BadInput(
            "--tensorboard needs TensorBoard. Install it: pip install tensorboard"
        ) from None


class TensorBoard:
    """Writes training progress as TensorBoard scalars, with the sample count as the step."""

    def __init__(self, out: Path, earlier: Counters) -> None:
        from tensorboard.summary import Writer

        self._writer = Writer(str(out / FOLDER))
        self._read = self._evaluated = earlier.samples

    def __call__(self, progress: Progress) -> None:
        add, reading = self._writer.add_scalar, progress.learner.reading
        if reading and reading.samples > self._read:
            self._read = reading.samples
            for name, value in reading.values.items():
                add(f"training/{name}", value, reading.samples)
        for each in progress.learner.curve:
            if each.samples > self._evaluated:
                self._evaluated = each.samples
                add("evaluation/mean_return", each.mean_return, each.samples)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
