"""The findings of `check`, which tries out an env before any benchmark runs it."""

from typing import Literal

from pydantic import BaseModel, Field, computed_field

Kind = Literal[
    "crash",
    "unsupported",
    "structure",
    "not finite",
    "dtype",
    "out of space",
    "reused",
    "seeding",
    "interference",
    "autoreset",
    "close",
]


class Finding(BaseModel):
    """One problem that `check` found in the env.

    An error would stop a sweep or spoil its training. A warning would not.
    """

    severity: Literal["error", "warning"]
    kind: Kind
    message: str
    missing_file: bool = Field(default=False, exclude=True)  # `check` then tries another folder


class Leaf(BaseModel):
    """One part of an observation or action space that contains no further spaces."""

    path: str
    """Where the part is in the whole space, such as obs['arm'][0]."""
    space: str
    """The name of the space's class, such as Box."""
    shape: tuple[int, ...] | None
    dtype: str | None
    values: str
    """The part's bounds or choices, as text."""


class Fit(BaseModel):
    """Whether one algorithm can train on the env, and how large its replay would be."""

    algo: str
    refusal: str | None = None
    """Why the algorithm cannot train on the env, or None if it can."""
    replay_samples: int | None = None
    """The most samples that the replay would hold."""
    replay_bytes: int | None = None


class Cost(BaseModel):
    """The env's timings, in seconds. A step is one call, which advances `envs` copies."""

    envs: int
    construction: float
    first_reset: float | None = None
    first_step: float | None = None
    reset: float | None = None
    """The median time of the resets after the first."""
    step: float | None = None
    """The mean time of the steps after the first."""
    step_p99: float | None = None
    start_up: float | None = None
    """The time lost to one-off pauses after the first step, as when the env compiles."""
    waiting: float | None = None
    """The share of the stepping time in which this process used no CPU."""
    samples_per_second: float | None = None
    """The env's rate, including its resets."""
    steps: int = 0
    episodes: int = 0


class NetworkCost(BaseModel):
    """The seconds that a sample takes in each stage of PPO with the user's network."""

    parameters: int
    env: float
    inference: float
    """The time on one CPU thread, at the batch size of one actor."""
    learning: float
    """The time of all the epochs that train on the sample."""
    device: str
    """The device that the learner was timed on."""
    limit: Literal["env", "inference", "learner"]
    """The stage that is likely to limit a run on this machine."""
    samples_per_second: float
    """The most that this limit allows."""


class Checkup(BaseModel):
    """Everything that `check` found out about one env."""

    env: str
    vectorization: str
    agents: int | None = None
    """The number of possible agents in a PettingZoo env, or None for any other env."""
    turn_based: bool = False
    env_device: str | None = None
    """The device of a simulator written in JAX or torch, or None for any other env."""
    masked: bool = False
    """Whether the env has an action mask."""
    observations: list[Leaf] = []
    actions: list[Leaf] = []
    fits: list[Fit] = []
    cost: Cost = Cost(envs=1, construction=0.0)
    network: NetworkCost | None = None
    """The cost of --network, or None without one."""
    seeding_repeats: bool | None = None
    """Whether the same seed reproduces the same steps, or None if the env failed before that test.
    """
    findings: list[Finding] = []
    usable_cores: float
    memory_bytes: int
    gpus: list[str]
    next_command: str | None = None
    """The command that `check` suggests running next."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def works(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)
