"""The raw figures that a runtime returns. They are stored in result.json as they are."""

import re
from dataclasses import dataclass, field, replace

from rollbench.core.metrics.device import DeviceReport
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Usage
from rollbench.core.models.policy import Acting


@dataclass(frozen=True)
class HostLoad:
    """A Ray node in a window. Containers that run on the same CPUs have the same `machine`."""

    address: str
    usable_cores: float
    cores_used: float  # of those, by any program
    actors: int
    learner: bool  # the replay runs beside it
    machine: str | None = None
    cpus: int | None = None  # that it may run on; a quota makes its usable cores fewer
    threads_per_core: float = 1.0


def machines(hosts: list[HostLoad]) -> list[HostLoad]:
    """One entry for each machine, so that containers' common cores are counted once."""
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
    """An actor that died, raised or hung."""

    actor: int
    cause: str
    unsent_samples: int  # at most this many of its steps are outside the ledger
    recovery_seconds: float | None = None  # until its replacement began; None if none did

    @property
    def summary(self) -> str:
        """The cause on one line: a traceback gives its last."""
        first, *rest = self.cause.splitlines()
        return f"{first} {rest[-1]}" if rest else first

    @property
    def kind(self) -> str:
        """The same for the same fault in another actor, or at another step."""
        return re.sub(r"\d+", "", self.summary)


@dataclass(frozen=True)
class CopyFigures:
    """Of envs that step side by side, or have several agents. A step includes any reset."""

    shares: list[float]  # of the samples: each copy's, actor by actor
    samples_per_step: float  # the agents in the mean step
    step_median: float  # seconds, as are the next two
    step_p99: float
    step_slowest: float
    straggling: float  # the share of the actors' working time in which the mean copy was idle


@dataclass(frozen=True)
class Repeat:
    """One window. Everything but the ledger covers the window alone."""

    seconds: float
    updates: int
    # Distinct samples: first uses (on-policy), or rows ÷ samples per insert (off-policy).
    trained: float
    gradient_rows: int
    samples_per_second: float  # trained ÷ seconds, but no more than the actors can sustain
    collected_per_second: float
    # Mean versions between acting and training (on-policy) or admission (off-policy).
    policy_lag: float
    max_policy_lag: int
    samples_per_insert: float  # rows drawn per sample used
    episode_return: float | None  # mean over the episodes that ended
    actors: Usage  # summed over the actors
    replay: Usage
    learner: Usage
    hosts: list[HostLoad]
    memory_bytes: dict[str, int]  # private memory at the end: "actor" (largest), "replay", ...
    device: DeviceReport
    ledger: Ledger  # the whole repeat, warm-up included
    faults: list[Fault] = field(default_factory=list)
    episodes: int | None = None  # that ended, each with a reset
    episode_steps: int | None = None  # their lengths, summed
    # The env's time for a sample in the long run ÷ that in the window, by the survey, where the two
    # differ. `actors` and the rates per second have been corrected by it.
    correction: float | None = None
    copies: CopyFigures | None = None
    machine_speed: float | None = None  # of fixed work just afterwards; None on a cluster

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
    """A policy's score on the envs that it is trained on, in the better way of acting."""

    mean_return: float  # the game's own score, if the env records one in info["episode"]
    std_return: float
    episodes: int
    samples: int  # used in training so far
    seconds: float  # since training began
    cut: int = 0  # of the episodes, at --eval-episode-steps
    acting: Acting = "greedy"  # the way that the figures above are of
    # The mean return in each way that was tried. The worse way may have had fewer episodes.
    greedy_return: float | None = None
    sampled_return: float | None = None
    sampled_episodes: int = 0
    # Where the env works through a list of problems that these episodes did not cover: how far the
    # mean returns of their two halves differ.
    drift: float = 0.0
    learner_return: float | None = None  # for each of the learner's episodes, if not the score
    opponent: str | None = None  # in a turn-based game, which also has the three counts below
    wins: int | None = None
    draws: int | None = None
    losses: int | None = None

    @property
    def decimals(self) -> int:
        """How many a reader needs. A game's return lies between −1 and 1."""
        return 2 if abs(self.mean_return) < 1 or self.opponent else 1


@dataclass(frozen=True)
class Training:
    """One run to a step budget or a target return."""

    seed: int
    samples: int
    seconds: float  # from the first step to the end, evaluation included
    evaluation_seconds: float  # for which learning waited
    evaluation_steps: int  # env steps outside the ledger
    updates: int
    reached_target: bool | None  # None without a target
    evaluation: Evaluation  # of the final policy
    curve: list[Evaluation]
    policy_lag: float
    samples_per_insert: float
    device: DeviceReport
    ledger: Ledger  # since `resumed_at`, like the lag and the samples per insert
    faults: list[Fault] = field(default_factory=list)
    resumed_at: int = 0  # samples
    copies: CopyFigures | None = None
    # Trained on while the final policy was being confirmed, and undone. Only older runs have any.
    surplus_samples: int = 0
    samples_per_second_without_evaluation: float | None = None  # in the time when none was running

    @property
    def samples_per_second(self) -> float:
        return (self.samples + self.surplus_samples) / self.seconds
