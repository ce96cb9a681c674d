"""The fields and records that every kind of result.json shares."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from rollbench.results.timeline import Timeline

FORMAT_VERSION = 1

RoleName = Literal["actors", "replay", "learner"] | str
"""The name of a role: one of the three that every run has, or any other in `runtime/roles.py`."""
Change = Literal["faster", "slower", "no change", "inconclusive", "failed"]
Status = Literal["running", "complete", "interrupted", "failed"]


class Estimate(BaseModel):
    """A measured or forecast figure, with its 95% interval."""

    median: float
    """The figure itself, which for a measurement is the median of `values`."""
    low: float | None = None
    """The lower end of the 95% interval, or null if there is only one value."""
    high: float | None = None
    """The upper end of the 95% interval, or null if there is only one value."""
    values: list[float] = []
    """The raw values that the figure was computed from, usually one for each repeat."""


class Configuration(BaseModel):
    """The settings that distinguish one point from the other points of its run."""

    actors: int
    """The number of actors."""
    envs_per_actor: int
    """The number of env copies that each actor steps."""
    overrides: dict[str, Any] = {}
    """The point's values of the other varied settings, by the names that `--vary` takes."""

    @property
    def variant(self) -> str:
        return variant(self.overrides)

    @property
    def key(self) -> tuple[int, int, str]:
        return self.actors, self.envs_per_actor, self.variant

    def identity(self) -> dict[str, Any]:
        """Return the fields that identify this configuration, without those of a subclass."""
        return {name: getattr(self, name) for name in Configuration.model_fields}

    def changes(self) -> dict[str, Any]:
        """Return the settings to apply on top of the run's settings to get this point."""
        return {"actors": self.actors, "envs_per_actor": self.envs_per_actor, **self.overrides}


def variant(overrides: Mapping[str, Any]) -> str:
    """Name a variant by its overrides, as in "epochs=2, vectorization=threads".

    A string value is quoted unless it is a plain word.
    """

    def shown(value: Any) -> str:
        word = isinstance(value, str) and value.isidentifier()
        return value if word else json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    return ", ".join(f"{name}={shown(overrides[name])}" for name in sorted(overrides))


class Machine(BaseModel):
    """The machine that ran the command. On a cluster, that is the driver's machine."""

    hostname: str
    """The machine's host name."""
    platform: str
    """The operating system, its version and the CPU architecture."""
    cpu: str
    """The CPU's model name."""
    usable_cores: float
    """The cores that the run could use: the least of its CPU affinity, cgroup quota and Slurm
    allocation.
    """
    memory_bytes: int
    """The machine's memory, in bytes."""
    gpus: list[str]
    """The model name of each GPU, or an empty list if there is none."""
    versions: dict[str, str]
    """The versions of Python, rollbench and the libraries that affect speed, by name."""
    commit: str | None = None
    """The git commit of the working folder, or null if that folder is not in a repository."""

    def hardware(self) -> dict[str, Any]:
        """Return the fields that must match for two runs to count as on the same hardware."""
        return self.model_dump(include={"cpu", "usable_cores", "gpus"})


class RunResult(BaseModel):
    """The fields that every result.json has, whichever command wrote it."""

    format_version: int = FORMAT_VERSION
    """The version of the file's format; rollbench refuses a file with a newer version than its own.
    """
    status: Status = "running"
    """Whether the run is `running`, `complete`, `interrupted` or `failed`; a sweep is `complete`
    even if some of its points or training runs failed.
    """
    error: str | None = None
    """Why the run failed, or which training run of a complete sweep failed; null if there was no
    such error.
    """
    started_at: datetime
    """The date and time at which the run began."""
    startup_seconds: float | None = None
    """The seconds from the start until every process was up, or null if the run did not record that
    moment.
    """
    config: dict[str, Any]
    """Every setting with its default filled in, which is enough to repeat the run; a setting that
    differs between variants or is searched is null unless the user gave it.
    """
    machine: Machine
    """The machine that ran the command, which on a cluster is the driver's."""
    user_code: dict[str, str] | None = None
    """A hash of each of the user's own Python files (the env, wrappers, network and algorithm, and
    the local modules that they import, but no data files or installed packages), or null in a
    result from a release that did not record them.
    """
    threads: dict[RoleName, int]
    """The number of compute threads of each role. `inference` is present if inference is central,
    even where a lone actor does it without a server.
    """
    frames_per_sample: int = 1
    """The emulator frames in one sample, which is Atari's frame skip and otherwise 1; no other
    figure is multiplied by it.
    """
    warnings: list[str] = []
    """Warnings about ignored options and about training that was resumed after the user's code
    changed; a sweep also warns of env costs that its windows missed, noise, faults, fall-backs,
    leaks, and a `--resume` at another commit or with other libraries.
    """
    timeline: Timeline | None = None
    """The part of the timeline that the HTML report draws, or null without `--trace`."""
