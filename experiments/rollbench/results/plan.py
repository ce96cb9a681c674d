"""The output of `plan`: the hardware options for a training run, with their time and cost."""

from typing import Any, Literal

from pydantic import BaseModel

from rollbench.results.common import Estimate

# What limits an option: its slowest stage, or else what keeps it from having more actors.
Limit = Literal[
    "cpu",
    "learner",
    "learner_cores",
    "inference",
    "replay",
    "shards",
    "network",
    "shared",
    "policy_lag",
    "memory",
    "reach",
    "trainer",
]


class PlanOption(BaseModel):
    """One choice of hardware, with its predicted time and cost.

    Without a machines file, an option is only a number of cores, and has no machines or cost.
    """

    machines: dict[str, int]
    """The number of machines of each kind, by name, including the learner's machine."""
    learner: str | None
    worker: str | None
    workers: int
    """The number of worker machines. If it is 0, the actors run on the learner's machine."""
    cores: float
    """The total number of logical CPUs."""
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
    memory_bytes: int
    """The memory that each machine with actors needs."""
    bytes_per_second: float | None
    """The network traffic into the replay, or None if the sweep recorded no message sizes."""
    meets_goal: bool
    """Whether the predicted hours and cost meet the goal, ignoring their intervals."""
    inference: Literal["actor", "central"] = "actor"
    """Where the network runs: in each `actor`, or in a `central` server beside the learner."""
    inference_threads: int = 1
    """The number of CPU threads that run the network."""
    envs_per_actor: int | None = None
    """The envs of each actor, or None for a trainer of the user's own."""
    replay_shards: int = 1


class Plan(BaseModel):
    """The options for training a number of samples, and the recommendation among them."""

    title: str
    samples: int
    deadline: float | None
    max_cost: float | None
    currency: str
    options: list[PlanOption]
    """The options, with the recommended one first."""
    answer: list[str]
    assumptions: list[str]
    warnings: list[str]
    settings: dict[str, Any]
    """The settings to pass to `train` for the recommended option."""
