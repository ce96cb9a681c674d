"""What every kind of result.json holds."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

FORMAT_VERSION = 1

Role = Literal["actors", "replay", "learner"]
Change = Literal["faster", "slower", "no change", "inconclusive", "failed"]
Status = Literal["running", "complete", "interrupted", "failed"]


class Estimate(BaseModel):
    """`low` and `high` bound a 95% interval, and are None when there is one value."""

    median: float
    low: float | None = None
    high: float | None = None
    values: list[float] = []


class Machine(BaseModel):
    hostname: str
    platform: str
    cpu: str
    usable_cores: float
    memory_bytes: int
    gpus: list[str]
    versions: dict[str, str]  # python, rollbench and the libraries that matter to speed
    commit: str | None = None  # of the git repository in the working directory

    def hardware(self) -> dict[str, Any]:
        return self.model_dump(include={"cpu", "usable_cores", "gpus"})


class RunResult(BaseModel):
    format_version: int = FORMAT_VERSION
    status: Status = "running"
    error: str | None = None
    started_at: datetime
    startup_seconds: float | None = None
    config: dict[str, Any]  # every setting, with defaults and learner threads filled in
    machine: Machine
    user_code: dict[str, str] | None = None  # a hash of each file; None if it was not recorded
    threads: dict[Role, int]
    frames_per_sample: int = 1  # an emulator's frame skip, which no other figure includes
    warnings: list[str] = []
