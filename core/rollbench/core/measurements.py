"""The raw figures that a runtime returns. They are stored in result.json as they are."""

import re
from dataclasses import dataclass, field

from rollbench.core.device_report import DeviceReport
from rollbench.core.ledger import Ledger
from rollbench.core.timers import Usage


@dataclass(frozen=True)
class HostLoad:
    address: str
    usable_cores: float
    cores_used: float  # on the learner's host by anything, elsewhere by our actors
    actors: int
    learner: bool  # the replay runs beside it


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
class Repeat:
    """One window. Everything but the ledger covers the window alone."""

    seconds: float
    updates: int
    trained: float  # distinct samples: first uses (PPO), or rows ÷ samples per insert (SAC)
    gradient_rows: int
    samples_per_second: float  # trained ÷ seconds, but no more than the actors can sustain
    collected_per_second: float
    policy_lag: float  # mean versions between acting and training (PPO) or admission (SAC)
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

    @property
    def cores_used(self) -> float:
        return sum(host.cores_used for host in self.hosts)

    @property
    def busiest_host(self) -> HostLoad:
        return max(self.hosts, key=lambda host: host.cores_used / host.usable_cores)

    @property
    def gradient_samples_per_second(self) -> float:
        return self.gradient_rows / self.seconds


@dataclass(frozen=True)
class Evaluation:
    """The policy acting deterministically, over fresh episodes."""

    mean_return: float
    std_return: float
    episodes: int
    samples: int  # used in training so far
    seconds: float  # since training began


@dataclass(frozen=True)
class Training:
    """One run to a step budget or a target return."""

    seed: int
    samples: int
    seconds: float  # from the first step to the end, evaluation included
    evaluation_seconds: float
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
