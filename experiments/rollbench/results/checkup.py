"""What `check` found."""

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
    """An error stops a sweep or spoils its training. A warning does not."""

    severity: Literal["error", "warning"]
    kind: Kind
    message: str
    missing_file: bool = Field(default=False, exclude=True)  # `check` then tries another folder


class Leaf(BaseModel):
    """A space that holds no others."""

    path: str  # such as obs['arm'][0]
    space: str  # the class's name
    shape: tuple[int, ...] | None
    dtype: str | None
    values: str  # its bounds or choices


class Fit(BaseModel):
    algo: str
    refusal: str | None = None  # the product's own reason; None if the algorithm fits
    replay_samples: int | None = None  # the most that the replay holds
    replay_bytes: int | None = None


class Cost(BaseModel):
    """In seconds. A step is one call, which for a native env moves `envs` copies."""

    envs: int
    construction: float
    first_reset: float | None = None
    first_step: float | None = None
    reset: float | None = None  # the median of the later ones
    step: float | None = None  # the mean of the later ones
    step_p99: float | None = None
    start_up: float | None = None  # in later pauses that came only once, as when the env compiles
    waiting: float | None = None  # the share of stepping that used no CPU of this process
    samples_per_second: float | None = None  # resets included
    steps: int = 0
    episodes: int = 0


class Checkup(BaseModel):
    env: str
    vectorization: str
    agents: int | None = None  # that may take part, in a PettingZoo env
    turn_based: bool = False
    masked: bool = False  # whether the env says which actions are allowed
    observations: list[Leaf] = []
    actions: list[Leaf] = []
    fits: list[Fit] = []
    cost: Cost = Cost(envs=1, construction=0.0)
    seeding_repeats: bool | None = None  # None if the env broke first
    findings: list[Finding] = []
    usable_cores: float
    memory_bytes: int
    gpus: list[str]
    next_command: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def works(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)
