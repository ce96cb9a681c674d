"""Records of how far a run has come, which feed the progress line and the live metrics."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rollbench.core.data.checkpoint import Checkpoint
from rollbench.core.data.messages import BatchStats, Member, UsageReport
from rollbench.core.metrics.diagnostics import DiagnosticsReading
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import Evaluation
from rollbench.core.metrics.timers import Phase, Usage
from rollbench.core.models.policy import Acting
from rollbench.replay.replay import Replay
from rollbench.runtime.roles import ACTORS, LEARNER, REPLAY


@dataclass(frozen=True)
class Totals:
    """The sums of `BatchStats` over all the batches that the learner has trained on so far."""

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
    """The progress of an evaluation that is under way."""

    finished: int  # the episodes that have ended
    episodes: int
    steps: int
    longest: int  # steps after which an episode is cut off
    acting: Acting = "greedy"


@dataclass(frozen=True)
class LearnerState:
    """What the learner tells the driver after each update."""

    stage: str = "warming up"
    totals: Totals = Totals()
    phases: dict[Phase, float] = field(default_factory=dict)
    curve: tuple[Evaluation, ...] = ()  # the latest few evaluations
    reading: DiagnosticsReading | None = None
    checkpoint: Checkpoint | None = None  # delivered once; a newer one may overtake it
    evaluating: Evaluating | None = None

    def with_table(self, replay: Replay) -> "LearnerState":
        """Add the replay's contents to the checkpoint, if the learner has just taken one."""
        if self.checkpoint is None:
            return self
        return replace(self, checkpoint=replace(self.checkpoint, table=replay.table.state()))


@dataclass(frozen=True)
class ShardLoad:
    """What one shard of the replay holds, and how long it has worked in this run."""

    rows: int
    busy_seconds: float


@dataclass(frozen=True)
class Progress:
    """A live view of a run. Its parts are read at different moments, so no result rests on it."""

    learner: LearnerState
    actor_pace: float | None  # samples per second of one actor that is not held back
    ledger: Ledger
    actor_samples: dict[int, int]  # the samples collected by each live actor
    roles: dict[str, Usage]  # the timer totals of each role, summed over its processes
    fill: float
    episode_return: float | None
    restarts: int
    stalled: float = 0.0  # the most seconds for which any one process has been paused
    shards: dict[int, ShardLoad] = field(default_factory=dict)  # the live shards, by number

    @property
    def is_known(self) -> bool:
        return bool(self.roles)

    @classmethod
    def unknown(cls) -> "Progress":
        """Return the progress of a run that is alive but reports no figures."""
        return cls(LearnerState("running"), None, Ledger(), {}, {}, 0.0, None, 0)

    @classmethod
    def of(
        cls,
        replay: Replay,
        learner: LearnerState,
        actor_pace: float | None,
        stalled: float = 0.0,
        reported: Mapping[Member, UsageReport] | None = None,
        restarts: int = 0,
    ) -> "Progress":
        now, table = replay.snapshot(), replay.table.ledger()
        used = table.used + learner.totals.first_uses
        pending = replay.samples - used - table.dropped - table.lost
        roles = {
            ACTORS.name: Usage.total(now.latest.values()),
            REPLAY.name: now.replay,
            LEARNER.name: Usage(learner.phases),
        }
        for member, report in (reported or {}).items():
            roles[member.role] = roles.get(member.role, Usage()) + report.usage
        return cls(
            learner,
            actor_pace,
            replace(table, collected=replay.samples, used=used, pending=pending),
            {a: int(usage.samples) for a, usage in now.latest.items() if a not in now.gone},
            roles,
            replay.table.fill(),
            replay.recent_return,
            restarts,
            stalled,
        )
