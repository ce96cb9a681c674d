"""The contents of a profile's result.json."""

from typing import Literal

from pydantic import BaseModel

from rollbench.core.metrics.timers import Phase
from rollbench.results.common import RoleName, RunResult
from rollbench.results.micro import Case

UNPROFILED, PROFILED = "unprofiled", "profiled"
"""Each stage is timed as two cases with these names: without the profiler, and under it."""

TRAINING = "training"
"""The name of the stage that runs the whole training loop, as opposed to the env alone."""


class Function(BaseModel):
    """The profiler's figures for one Python function."""

    name: str
    """The function's name."""
    file: str
    """The file that defines the function, or an empty string if it has none."""
    line: int
    """The line number at which the function is defined."""
    yours: bool
    """Whether the function is in the user's own code."""
    calls: int
    """The number of times that the function was called."""
    own_seconds: float
    """The seconds spent in the function and the built-ins that it calls, plus the libraries that it
    calls if it is the user's own.
    """
    total_seconds: float
    """The seconds spent in the function and everything that it calls."""
    mostly_in: str | None = None
    """The built-in or library function that takes over half of `own_seconds`, or null if there is
    none.
    """


class RoleProfile(BaseModel):
    """The profile of one role, summed over the role's processes and over the repeats."""

    role: str
    """What was profiled: `env` for the env alone, `actors`, `inference` for the inference server,
    `learner`, or `process` for the one process of the serial backend.
    """
    seconds: float
    """The total profiled time, in seconds."""
    your_seconds: float
    """The seconds of that time which were spent in the user's own code."""
    functions: list[Function]
    """The functions with the most `own_seconds`, overall and among the user's own."""
    files: list[str] = []
    """The names of the files beside result.json that hold this role's full profile."""


class ProfileResult(RunResult):
    """The result of `profile`, which finds the functions that take the most time."""

    kind: Literal["profile"] = "profile"
    """Always `profile`."""
    cases: list[Case]
    """The rate of each stage (`env alone` and `training`), both without the profiler and under it.
    """
    time: dict[RoleName, dict[Phase, float]] = {}
    """The share of each role's time in each phase, measured without the profiler."""
    roles: list[RoleProfile] = []
    """The profile of each role."""
