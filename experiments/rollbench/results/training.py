"""The contents of a training run's result.json."""

from typing import Literal

from rollbench.core.metrics.diagnostics import DiagnosticsReading
from rollbench.core.metrics.measurements import Evaluation, Training
from rollbench.results.common import RunResult


class TrainResult(RunResult):
    kind: Literal["train"] = "train"
    samples: int = 0  # that the saved policy and checkpoint have been trained on
    evaluation: Evaluation | None = None  # of the saved policy; None if it has had none
    training: Training | None = None  # of the run that ended with that policy
    curve: list[Evaluation] = []  # up to the checkpoint, even if the run has not finished
    diagnostics: list[DiagnosticsReading] = []  # likewise
    restarts: list[str] = []  # why the run went back to a checkpoint, each time that it did
    stalled_seconds: float = 0.0  # that the training's time holds, by the process with most
