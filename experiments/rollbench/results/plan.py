"""What `plan` prints."""

from typing import Any, Literal

from pydantic import BaseModel

from rollbench.results.common import Estimate

# The lowest ceiling, or else why there are no more actors.
Limit = Literal[
    "cpu",
    "learner",
    "learner_cores",
    "replay",
    "network",
    "shared",
    "policy_lag",
    "memory",
    "reach",
]


class PlanOption(BaseModel):
    """One way to run. Without a machines file, it has cores and no machines or cost."""

    machines: dict[str, int]  # by name, the learner's included
    learner: str | None
    worker: str | None
    workers: int  # with none, the actors run beside the learner
    cores: float  # logical CPUs, in all
    actors: int
    learner_threads: int
    samples_per_second: Estimate
    hours: float
    hours_low: float
    hours_high: float
    cost: float | None
    cost_low: float | None
    cost_high: float | None
    limit: Limit
    ceilings: dict[str, float]
    memory_bytes: int  # that each machine with actors needs
    bytes_per_second: float | None  # into the replay; None if the result does not tell
    meets_goal: bool  # by its hours and cost, whatever their intervals


class Plan(BaseModel):
    title: str
    samples: int
    deadline: float | None
    max_cost: float | None
    currency: str
    options: list[PlanOption]  # the best first
    answer: list[str]
    assumptions: list[str]
    warnings: list[str]
    settings: dict[str, Any]  # that `train` takes, for the first option
