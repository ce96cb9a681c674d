"""The contents of a training run's result.json."""

from typing import Literal

from rollbench.core.measurements import Evaluation, Training
from rollbench.results.common import RunResult


class TrainResult(RunResult):
    kind: Literal["train"] = "train"
    samples: int = 0
    evaluation: Evaluation | None = None
    training: Training | None = None
