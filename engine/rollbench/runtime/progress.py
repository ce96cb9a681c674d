"""How far a run has come: the learner's own account, and the whole pipeline's."""

from dataclasses import dataclass, field, replace

from rollbench.core.data.checkpoint import Checkpoint
from rollbench.core.data.messages import BatchStats
from rollbench.core.metrics.diagnostics import DiagnosticsReading
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import Evaluation
from rollbench.core.metrics.timers import Phase, Usage
from rollbench.core.models.policy import Acting
from rollbench.replay.replay import Replay


@dataclass(frozen=True)
class Totals:
    """Sums over the batches trained on so far. `BatchStats` explains the terms."""

    updates: int = 0
    trained: float = 0.0
    rows: int = 0
    first_uses: int = 0
    used: int = 0
    lag_sum: int = 0

    @property
    def policy_lag(self) -> float:
        return self.lag_sum / self.used

    def samples_per_insert(self, prefill: int) -> float:
        return self.rows / (self.used - prefill)

    def after(self, stats: BatchStats) -> "Totals":
        return Totals(
            self.updates + 1,
            self.trained + stats.trained,
            self.rows + stats.rows,
            self.first_uses + stats.first_uses,
            self.used + stats.used,
            self.lag_sum + stats.lag_sum,
        )


@dataclass(frozen=True)
class Evaluating:
    """How far an evaluation has come."""

    finished: int  # episodes
    episodes: int
    steps: int
    longest: int  # steps after which an episode is cut off
    acting: Acting = "greedy"


@dataclass(frozen=True)
class LearnerState:
    stage: str = "warming up"
    totals: Totals = Totals()
    phases: dict[Phase, float] = field(default_factory=dict)
    curve: tuple[Evaluation, ...] = ()  # the latest few
    reading: DiagnosticsReading | None = None
    checkpoint: Checkpoint | None = None  # a watcher sees none twice, and always the last
    evaluating: Evaluating | None = None

    def with_table(self, replay: Replay) -> "LearnerState":
        """Adds the table to a checkpoint that the learner has just taken."""
        if self.checkpoint is None:
            return self
        return replace(self, checkpoint=replace(self.checkpoint, table=replay.table.state()))


@dataclass(frozen=True)
class Progress:
    """For watching only: its parts are read at slightly different moments."""

    learner: LearnerState
    actor_pace: float | None  # samples per second of one actor that is not held back
    ledger: Ledger
    actor_samples: dict[int, int]  # of the actors that are alive
    actors: Usage
    replay: Usage
    fill: float
    episode_return: float | None
    restarts: int
    stalled: float = 0.0  # seconds, of the process that has stalled for longest in this run

    @classmethod
    def of(
        cls, replay: Replay, learner: LearnerState, actor_pace: float | None, stalled: float = 0.0
    ) -> "Progress":
        now, table = replay.snapshot(), replay.table.ledger()
        used = table.used + learner.totals.first_uses
        pending = replay.samples - used - table.dropped
        return cls(
            learner,
            actor_pace,
            Ledger(replay.samples, used, table.dropped, pending=pending),
            {a: int(usage.samples) for a, usage in now.latest.items() if a not in now.gone},
            Usage.total(now.latest.values()),
            now.replay,
            replay.table.fill(),
            replay.recent_return,
            len(now.gone),
            stalled,
        )
