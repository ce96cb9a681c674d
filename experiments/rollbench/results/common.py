"""What every kind of result.json holds."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from rollbench.results.timeline import Timeline

FORMAT_VERSION = 1

Role = Literal["actors", "replay", "learner"] | str
"""The name of a role: one of the three that every run has, or any other in `runtime/roles.py`."""
Change = Literal["faster", "slower", "no change", "inconclusive", "failed"]
Status = Literal["running", "complete", "interrupted", "failed"]


class Estimate(BaseModel):
    """`low` and `high` bound a 95% interval, and are None when there is one value."""

    median: float
    low: float | None = None
    high: float | None = None
    values: list[float] = []


class Configuration(BaseModel):
    """How a point differs from the others of its run."""

    actors: int
    envs_per_actor: int
    overrides: dict[str, Any] = {}  # other settings, by the names that --vary takes

    @property
    def variant(self) -> str:
        return variant(self.overrides)

    @property
    def key(self) -> tuple[int, int, str]:
        return self.actors, self.envs_per_actor, self.variant

    def identity(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Configuration.model_fields}

    def changes(self) -> dict[str, Any]:
        """To the run's settings."""
        return {"actors": self.actors, "envs_per_actor": self.envs_per_actor, **self.overrides}


def variant(overrides: Mapping[str, Any]) -> str:
    """Such as "epochs=2, vectorization=threads". Text is quoted unless it is a plain word."""

    def shown(value: Any) -> str:
        word = isinstance(value, str) and value.isidentifier()
        return value if word else json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    return ", ".join(f"{name}={shown(overrides[name])}" for name in sorted(overrides))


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
    timeline: Timeline | None = None  # with --trace: the part of it that the page draws
