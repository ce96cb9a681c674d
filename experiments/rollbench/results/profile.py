"""The contents of a profile's result.json."""

from typing import Literal

from pydantic import BaseModel

from rollbench.core.metrics.timers import Phase
from rollbench.results.common import Role, RunResult
from rollbench.results.micro import Case

UNPROFILED, PROFILED = "unprofiled", "profiled"
"""The names of a stage's two cases."""

TRAINING = "training"  # the stage that every role but "env" is profiled in


class Function(BaseModel):
    name: str
    file: str
    line: int
    yours: bool
    calls: int
    own_seconds: float  # with the built-ins that it calls and, if it is yours, the libraries
    total_seconds: float  # with everything that it calls
    mostly_in: str | None = None  # a built-in or library function with over half of `own_seconds`


class RoleProfile(BaseModel):
    """One role, summed over its processes and the repeats."""

    role: str  # "env" (alone), "actors", "learner", or "process" on the serial backend
    seconds: float
    your_seconds: float
    functions: list[Function]  # the costliest and the costliest of yours, by `own_seconds`
    files: list[str] = []  # beside result.json


class ProfileResult(RunResult):
    kind: Literal["profile"] = "profile"
    cases: list[Case]  # the rate of each stage ("env alone", "training"), unprofiled and profiled
    time: dict[Role, dict[Phase, float]] = {}  # shares, unprofiled
    roles: list[RoleProfile] = []
