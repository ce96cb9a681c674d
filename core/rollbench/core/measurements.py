"""The raw figures that a runtime returns. They are stored in result.json as they are."""

from dataclasses import dataclass

from rollbench.core.device_report import DeviceReport
from rollbench.core.ledger import Ledger
from rollbench.core.timers import Usage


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
    cores_used: float  # on the whole host, by anything
    memory_bytes: dict[str, int]  # private memory at the end: "actor" (largest), "replay", ...
    device: DeviceReport
    ledger: Ledger  # the whole repeat, warm-up included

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
    ledger: Ledger
