"""The contents of a micro-benchmark's result.json."""

from typing import Literal

from pydantic import BaseModel

from rollbench.results.common import Estimate, RunResult


class Spread(BaseModel):
    """Seconds per call."""

    mean: float
    least: float
    p10: float
    median: float
    p90: float
    p99: float
    greatest: float


class CaseRepeat(BaseModel):
    """One repeat of one case."""

    seconds: float  # inside the timed calls
    calls: int
    items: float
    per_second: float
    parts: dict[str, float] = {}  # seconds, where a call has stages
    machine_speed: float | None = None  # of fixed work just afterwards


class Facts(BaseModel):
    """What a case knows besides its rate."""

    device: str | None = None
    first_call_seconds: float | None = None  # outside every window, with any compilation
    first_reset_seconds: float | None = None
    reset_seconds: float | None = None  # the mean of the later ones
    bytes_per_transition: int | None = None
    checksum: str | None = None


class Case(BaseModel):
    """One thing that is timed. It has no rate until a repeat has finished, nor if it failed."""

    suite: str
    name: str
    unit: str  # what `per_second` counts
    status: Literal["pending", "ok", "failed"] = "pending"
    error: str | None = None
    per_second: Estimate | None = None
    call_seconds: Spread | None = None  # over all repeats; None where calls overlap
    parts: dict[str, float] = {}  # shares, which add up to 1
    setup_seconds: float | None = None
    facts: Facts = Facts()
    repeats: list[CaseRepeat] = []


class MicroResult(RunResult):
    kind: Literal["micro"] = "micro"
    suites: dict[str, str]  # name: what one call is
    cases: list[Case]
