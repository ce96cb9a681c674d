"""The raw figures that a runtime returns. They are stored in result.json as they are."""

import re
from dataclasses import dataclass, field, replace

from rollbench.core.metrics.device import DeviceReport
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Usage
from rollbench.core.models.policy import Acting


@dataclass(frozen=True)
class HostLoad:
    """The CPU load on one Ray node during a window."""

    address: str
    """The node's IP address."""
    usable_cores: float
    """The cores that its affinity, quota and allocation let it use."""
    cores_used: float
    """The mean number of those cores that any program used."""
    actors: int
    """How many actors ran on it."""
    learner: bool
    """Whether the learner and the replay ran on it."""
    machine: str | None = None
    """An id that containers on the same CPUs share, or null if it is unknown."""
    cpus: int | None = None
    """The CPUs that it may run on, which a quota does not reduce."""
    threads_per_core: float = 1.0
    """The hardware threads of each physical core."""
    other_roles: list[str] = field(default_factory=list)
    """Any further roles that ran on it."""


def machines(hosts: list[HostLoad]) -> list[HostLoad]:
    """Merge the nodes that share a machine, so that containers' common cores are counted once."""
    groups: dict[str, list[HostLoad]] = {}
    for host in hosts:
        groups.setdefault(host.machine or host.address, []).append(host)
    return [_joined(group) for group in groups.values()]


def _joined(hosts: list[HostLoad]) -> HostLoad:
    cpus = hosts[0].cpus or hosts[0].usable_cores
    # A host under a quota sees its own use, and one without sees the whole machine's.
    limited = sum(host.cores_used for host in hosts if host.usable_cores < cpus)
    return replace(
        hosts[0],
        usable_cores=min(cpus, sum(host.usable_cores for host in hosts)),
        cores_used=max(limited, *(host.cores_used for host in hosts)),
        actors=sum(host.actors for host in hosts),
        learner=any(host.learner for host in hosts),
    )


@dataclass(frozen=True)
class Fault:
    """The loss of an actor or another replaceable process, which died, raised or hung."""

    actor: int
    """The number of the lost process within its role."""
    cause: str
    """What happened, with any traceback."""
    unsent_samples: int
    """At most this many of its env steps are missing from the ledger."""
    recovery_seconds: float | None = None
    """The time until its replacement began, or null if none did."""
    role: str = "actors"
    """The role of the lost process."""

    @property
    def summary(self) -> str:
        """The cause on one line: its first line, and the last line of any traceback."""
        first, *rest = self.cause.splitlines()
        return f"{first} {rest[-1]}" if rest else first

    @property
    def kind(self) -> str:
        """The summary without its numbers, so that one fault in several actors is reported once."""
        return re.sub(r"\d+", "", self.summary)


@dataclass(frozen=True)
class CopyFigures:
    """Step times of env copies that run in parallel or have several agents, including resets."""

    shares: list[float]
    """Each env copy's share of the samples, listed actor by actor."""
    samples_per_step: float
    """The mean number of agents that acted in a step."""
    step_median: float
    """The median time of a step, in seconds."""
    step_p99: float
    """The 99th percentile of a step's time, in seconds."""
    step_slowest: float
    """The time of the slowest step, in seconds."""
    straggling: float
    """The share of the actors' working time in which the average copy waited for slower ones."""


@dataclass(frozen=True)
class Repeat:
    """The measurements from one window. Only the ledger also covers the warm-up before it."""

    seconds: float
    """The length of the window."""
    updates: int
    """The learner's updates."""
    trained: float
    """The distinct samples trained on: first uses (on-policy), or rows drawn ÷ samples per insert
    (off-policy).
    """
    gradient_rows: int
    """The rows that went through a gradient step, counting each use."""
    samples_per_second: float
    """`trained` ÷ `seconds`, capped at the rate that the actors can sustain."""
    collected_per_second: float
    """The samples that the actors collected per second."""
    policy_lag: float
    """The mean number of weight versions between choosing an action and training on it (on-policy)
    or inserting it (off-policy).
    """
    max_policy_lag: int
    """The largest policy lag of any sample."""
    samples_per_insert: float
    """The rows drawn for each sample used."""
    episode_return: float | None
    """The mean return of the episodes that ended, or null if none did."""
    actors: Usage
    """The actors' timers, summed over all actors."""
    replay: Usage
    """The replay's timers."""
    learner: Usage
    """The learner's timers."""
    hosts: list[HostLoad]
    """The load on each node."""
    memory_bytes: dict[str, int]
    """The private memory of the largest process of each kind, at the end."""
    device: DeviceReport
    """The learner's device."""
    ledger: Ledger
    """The ledger of the whole repeat, including its warm-up."""
    faults: list[Fault] = field(default_factory=list)
    """The processes that were lost."""
    episodes: int | None = None
    """How many episodes ended."""
    episode_steps: int | None = None
    """The total length of those episodes, in steps."""
    correction: float | None = None
    """The env's long-run time for a sample ÷ its time in this window. The rates and `actors` are
    corrected by it. It is null if the two agree.
    """
    copies: CopyFigures | None = None
    """How evenly the env copies stepped, or null if they step one after another."""
    machine_speed: float | None = None
    """The speed of a fixed piece of work just afterwards, or null on a cluster."""
    other_roles: dict[str, Usage] = field(default_factory=dict)
    """The timers of any further roles, by role."""
    env_memory_bytes: int | None = None
    """The memory that one actor's tensor simulator and rollout need on their device, or null if it
    is unknown. For torch on a CPU, it leaves out the tensors that a step frees again.
    """

    @property
    def roles(self) -> dict[str, Usage]:
        """The timers of every role that took part, by the role's name."""
        built_in = {"actors": self.actors, "replay": self.replay, "learner": self.learner}
        return built_in | self.other_roles

    def hosts_of(self, role: str) -> list[HostLoad]:
        """Return the nodes on which a role ran."""
        if role in self.other_roles:
            return [host for host in self.hosts if role in host.other_roles]
        return [host for host in self.hosts if (host.actors if role == "actors" else host.learner)]

    @property
    def cores_used(self) -> float:
        return sum(machine.cores_used for machine in machines(self.hosts))

    @property
    def busiest_host(self) -> HostLoad:
        hosts = [*machines(self.hosts), *self.hosts]
        return max(hosts, key=lambda host: host.cores_used / host.usable_cores)

    @property
    def gradient_samples_per_second(self) -> float:
        return self.gradient_rows / self.seconds


@dataclass(frozen=True)
class Evaluation:
    """A policy's score on its training envs, with the better of greedy and sampled actions."""

    mean_return: float
    """The mean return, or the game's own score if the env records one in `info["episode"]`."""
    std_return: float
    """The standard deviation of the returns."""
    episodes: int
    """How many episodes were played."""
    samples: int
    """The samples that the policy had been trained on."""
    seconds: float
    """The time since training began."""
    cut: int = 0
    """How many episodes were cut off at --eval-episode-steps."""
    acting: Acting = "greedy"
    """The way of choosing actions that these figures describe and that is saved."""
    greedy_return: float | None = None
    """The mean return with greedy actions."""
    sampled_return: float | None = None
    """The mean return with sampled actions, or null if they were not tried."""
    sampled_episodes: int = 0
    """How many episodes were played with sampled actions."""
    drift: float = 0.0
    """0, unless the episodes covered only part of the env's list of problems. It is then the gap
    between the mean returns of their first and second halves.
    """
    learner_return: float | None = None
    """The mean return that the learner sees, if it differs from the game's own score."""
    opponent: str | None = None
    """The opponent in a turn-based game, and otherwise null."""
    wins: int | None = None
    """The games won against the opponent."""
    draws: int | None = None
    """The games drawn."""
    losses: int | None = None
    """The games lost."""

    @property
    def decimals(self) -> int:
        """The decimal places to print the return with. Small returns, such as a game's, get two."""
        return 2 if abs(self.mean_return) < 1 or self.opponent else 1


@dataclass(frozen=True)
class Training:
    """The measurements from one training run, which ends at a step budget or a target return."""

    seed: int
    """The run's seed."""
    samples: int
    """The samples trained on."""
    seconds: float
    """The time from the first step to the end, including evaluation."""
    evaluation_seconds: float
    """The time for which training waited for evaluation."""
    evaluation_steps: int
    """The env steps of evaluation, which are outside the ledger."""
    updates: int
    """The learner's updates."""
    reached_target: bool | None
    """Whether the target return was reached, or null without a target."""
    evaluation: Evaluation
    """The evaluation of the final policy."""
    curve: list[Evaluation]
    """The evaluations during training."""
    policy_lag: float
    """The mean policy lag since `resumed_at`."""
    samples_per_insert: float
    """The rows drawn for each sample used, since `resumed_at`."""
    device: DeviceReport
    """The learner's device."""
    ledger: Ledger
    """The ledger since `resumed_at`."""
    faults: list[Fault] = field(default_factory=list)
    """The processes that were lost."""
    resumed_at: int = 0
    """The samples trained on before the run was last resumed."""
    copies: CopyFigures | None = None
    """How evenly the env copies stepped, or null if they step one after another."""
    surplus_samples: int = 0
    """Samples trained on during the final evaluation and then undone. It is 0 except in results of
    releases up to `12d73d7`.
    """
    samples_per_second_without_evaluation: float | None = None
    """The rate over the time in which no evaluation ran."""

    @property
    def samples_per_second(self) -> float:
        return (self.samples + self.surplus_samples) / self.seconds
