"""The state that a training run saves so that it can be resumed."""

from dataclasses import dataclass

from rollbench.core.data.spaces import Array
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.diagnostics import DiagnosticsReading
from rollbench.core.metrics.measurements import Evaluation


@dataclass(frozen=True)
class Counters:
    """The progress of a training run so far: its totals, evaluation curve and diagnostics."""

    samples: int = 0
    updates: int = 0
    seconds: float = 0.0
    evaluation_seconds: float = 0.0
    evaluation_steps: int = 0
    curve: tuple[Evaluation, ...] = ()
    diagnostics: tuple[DiagnosticsReading, ...] = ()
    # These three count training that ran during evaluations. Training pauses for an evaluation, so
    # they are zero unless they were read from an older release's checkpoint.
    overlap_seconds: float = 0.0
    overlap_samples: int = 0
    # The overlap samples that were trained on after the policy that met the target was frozen.
    surplus_samples: int = 0


@dataclass(frozen=True)
class Checkpoint:
    counters: Counters
    learner: dict[str, Array]
    weights: Weights
    table: dict[str, Array] | None = None  # the replay buffer; if None, a resumed run refills it
