"""All that a training run needs in order to go on."""

from dataclasses import dataclass

from rollbench.core.data.spaces import Array
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.diagnostics import DiagnosticsReading
from rollbench.core.metrics.measurements import Evaluation


@dataclass(frozen=True)
class Counters:
    samples: int = 0
    updates: int = 0
    seconds: float = 0.0
    evaluation_seconds: float = 0.0
    evaluation_steps: int = 0
    curve: tuple[Evaluation, ...] = ()
    diagnostics: tuple[DiagnosticsReading, ...] = ()
    # These three are zero unless the run began under a release that learned beside evaluations.
    overlap_seconds: float = 0.0
    overlap_samples: int = 0
    surplus_samples: int = 0  # of those, after a policy that then met the target


@dataclass(frozen=True)
class Checkpoint:
    counters: Counters
    learner: dict[str, Array]
    weights: Weights
    table: dict[str, Array] | None = None  # without it, a resumed run fills the table again
