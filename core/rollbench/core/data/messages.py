"""The messages that the roles of a run send to each other, and the counters that they carry."""

from dataclasses import dataclass, field

from rollbench.core.data.batches import ReplayBatch
from rollbench.core.data.env_counts import EnvCounts
from rollbench.core.data.rollout import Rollout
from rollbench.core.metrics.timers import Usage


@dataclass(frozen=True)
class Member:
    """Identifies one process of a run, such as actor 3 or the learner."""

    role: str  # the role's key in results, such as "actors"
    noun: str  # what one of its processes is called, such as "actor"
    number: int | None = None  # None in a role that only ever has one process

    @property
    def name(self) -> str:
        """The label of this process on a timeline: "actor 3" or "learner"."""
        return self.noun if self.number is None else f"{self.noun} {self.number}"

    @property
    def title(self) -> str:
        """What a sentence calls this process: "actor 3" or "the learner"."""
        return f"the {self.noun}" if self.number is None else self.name


@dataclass(frozen=True)
class Episodes:
    """The count, total return and total length of some finished episodes."""

    count: int = 0
    total_return: float = 0.0
    steps: int = 0

    def __add__(self, other: "Episodes") -> "Episodes":
        total_return = self.total_return + other.total_return
        return Episodes(self.count + other.count, total_return, self.steps + other.steps)

    def mean_since(self, earlier: "Episodes") -> float | None:
        """Average the returns of the episodes that ended after `earlier`, if any did."""
        count = self.count - earlier.count
        return (self.total_return - earlier.total_return) / count if count else None


@dataclass(frozen=True)
class CpuReading:
    """The CPU seconds that all programs had used on our cores of a host, at one moment."""

    time: float
    busy: float

    def cores_since(self, earlier: "CpuReading") -> float:
        """Return the mean number of cores in use between an earlier reading and this one."""
        seconds = self.time - earlier.time
        return (self.busy - earlier.busy) / seconds if seconds > 0 else 0.0


@dataclass(frozen=True)
class HandOff:
    """One rollout on its way from an actor to the replay."""

    actor: int
    sequence: int  # counts this actor's hand-offs from zero
    version: int  # the version of the weights that chose the actions
    rollout: Rollout
    episodes: Episodes  # the episodes that ended in this rollout
    usage: Usage  # the actor's timers, totalled since the run began
    host_cpu: CpuReading | None = None
    envs: EnvCounts | None = None
    # With --step-ready, a step may begin in one rollout and end in a later one. Such steps are
    # sent apart, each group with the older version of the weights that chose its actions.
    late: tuple[tuple[int, Rollout], ...] = ()
    under_way: int = 0  # samples whose steps have begun, and are not in any hand-off yet

    @property
    def samples(self) -> int:
        return len(self.rollout) + sum(len(rollout) for _, rollout in self.late)


@dataclass(frozen=True)
class BatchStats:
    """The amounts by which training on one batch advances a run's counters."""

    # The samples that count towards samples per second. On-policy, they are those used for the
    # first time. Off-policy, they are the batch's rows ÷ samples per insert.
    trained: float
    rows: int  # all rows in the batch, including those that were drawn before
    first_uses: int  # on-policy samples that the ledger counts as used after this batch
    used: int  # first uses (on-policy), or samples inserted since the previous batch (off-policy)
    lag_sum: int  # the policy lag, summed over the `used` samples
    lag_max: int
    backlog: float  # samples left in the table that the learner could train on without waiting


@dataclass(frozen=True)
class Draw:
    """One batch on its way from the replay to the learner."""

    batch: ReplayBatch
    stats: BatchStats
    all_actors_seen: bool = False  # whether every actor has handed off a rollout by now
    episodes: Episodes = Episodes()  # the episodes that have ended in the run so far


@dataclass(frozen=True)
class Host:
    """Describes the CPUs of one Ray node. `HostLoad` explains the fields."""

    address: str
    cores: float
    machine: str | None = None
    cpus: int | None = None
    threads_per_core: float = 1.0


@dataclass(frozen=True)
class UsageReport:
    """The timer totals that a process has sent to the coordinator, and the host that it runs on."""

    host: Host
    usage: Usage


@dataclass(frozen=True)
class Snapshot:
    """The counters of every role but the learner at one moment. The int keys are actor numbers."""

    latest: dict[int, Usage]  # each actor's totals at its latest hand-off
    previous: dict[int, Usage]  # each actor's totals at the hand-off before that
    replay: Usage
    episodes: Episodes
    hosts: dict[int, Host]
    gone: frozenset[int]  # the actors that were lost; a replacement has a new number
    host_cpu: dict[int, CpuReading] = field(default_factory=dict)
    envs: dict[int, EnvCounts] = field(default_factory=dict)
    # The processes of any further roles, which send their totals to the coordinator.
    reported: dict[Member, UsageReport] = field(default_factory=dict)
