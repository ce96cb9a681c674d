"""What the roles tell each other, besides samples and weights."""

from dataclasses import dataclass, field

from rollbench.core.data.batches import Batch
from rollbench.core.data.env_counts import EnvCounts
from rollbench.core.data.rollout import Rollout
from rollbench.core.metrics.timers import Usage


@dataclass(frozen=True)
class Episodes:
    """Finished episodes."""

    count: int = 0
    total_return: float = 0.0
    steps: int = 0

    def __add__(self, other: "Episodes") -> "Episodes":
        total_return = self.total_return + other.total_return
        return Episodes(self.count + other.count, total_return, self.steps + other.steps)

    def mean_since(self, earlier: "Episodes") -> float | None:
        count = self.count - earlier.count
        return (self.total_return - earlier.total_return) / count if count else None


@dataclass(frozen=True)
class CpuReading:
    """A host's clock, and the CPU time that all programs had used by then on our share of it."""

    time: float
    busy: float

    def cores_since(self, earlier: "CpuReading") -> float:
        seconds = self.time - earlier.time
        return (self.busy - earlier.busy) / seconds if seconds > 0 else 0.0


@dataclass(frozen=True)
class HandOff:
    """One rollout on its way from an actor to the replay."""

    actor: int
    sequence: int  # counts this actor's hand-offs from zero
    version: int  # of the weights that acted
    rollout: Rollout
    episodes: Episodes  # that ended in this rollout
    usage: Usage  # the actor's totals so far
    host_cpu: CpuReading | None = None
    envs: EnvCounts | None = None
    # With --step-ready, a step may begin in one rollout and end in a later one.
    late: tuple[tuple[int, Rollout], ...] = ()  # those that older versions of the weights began
    under_way: int = 0  # samples whose steps have begun, and are not in any hand-off yet

    @property
    def samples(self) -> int:
        return len(self.rollout) + sum(len(rollout) for _, rollout in self.late)


@dataclass(frozen=True)
class BatchStats:
    """What one batch adds to the measurements."""

    trained: float  # towards the headline: first uses, or off-policy rows ÷ samples per insert
    rows: int  # drawn, reuse included
    first_uses: int  # samples that the ledger calls used once this batch is trained on (on-policy)
    used: int  # first uses (on-policy), or samples admitted since the previous batch (off-policy)
    lag_sum: int  # over the `used` samples
    lag_max: int
    backlog: float  # samples left in the table that the learner could train on at once


@dataclass(frozen=True)
class Draw:
    """One batch on its way from the replay to the learner."""

    batch: Batch
    stats: BatchStats
    all_actors_seen: bool = False
    episodes: Episodes = Episodes()  # in the run so far


@dataclass(frozen=True)
class Host:
    """A Ray node. `HostLoad` explains the fields."""

    address: str
    cores: float
    machine: str | None = None
    cpus: int | None = None
    threads_per_core: float = 1.0


@dataclass(frozen=True)
class Snapshot:
    """The replay's view of the pipeline at one moment."""

    latest: dict[int, Usage]  # each actor's totals at its latest hand-off
    previous: dict[int, Usage]  # and at the one before
    replay: Usage
    episodes: Episodes
    hosts: dict[int, Host]  # by actor
    gone: frozenset[int]  # a replacement has a number of its own
    host_cpu: dict[int, CpuReading] = field(default_factory=dict)  # the latest, by actor
    envs: dict[int, EnvCounts] = field(default_factory=dict)  # likewise
