"""The contents of a training run's result.json."""

from typing import Literal

from rollbench.core.metrics.diagnostics import DiagnosticsReading
from rollbench.core.metrics.measurements import Evaluation, Training
from rollbench.results.common import RunResult


class TrainResult(RunResult):
    """The result of `train`, which trains one policy and saves it."""

    kind: Literal["train"] = "train"
    """Always `train`."""
    samples: int = 0
    """The number of samples that the saved policy and checkpoint were trained on."""
    evaluation: Evaluation | None = None
    """The score of the saved policy, or null if that policy has not been evaluated."""
    training: Training | None = None
    """The figures of the training run that ended with the saved policy, or null if that policy has
    not been evaluated.
    """
    curve: list[Evaluation] = []
    """The evaluations up to the latest checkpoint, even if the run has not finished."""
    diagnostics: list[DiagnosticsReading] = []
    """The mean losses and other diagnostics in up to 200 intervals of the run, up to the latest
    checkpoint.
    """
    restarts: list[str] = []
    """The reason for each time that training went back to a checkpoint."""
    stalled_seconds: float = 0.0
    """The seconds of the training time in which a process was stalled, counted for the process that
    stalled longest.
    """
