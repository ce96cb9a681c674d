"""The contents of a micro-benchmark's result.json."""

from typing import Literal

from pydantic import BaseModel

from rollbench.results.common import Estimate, RunResult


class Spread(BaseModel):
    """The distribution of the time that one call took."""

    mean: float
    """The mean time of a call, in seconds."""
    least: float
    """The time of the fastest call, in seconds."""
    p10: float
    """The 10th percentile of the calls' times, in seconds."""
    median: float
    """The median time of a call, in seconds."""
    p90: float
    """The 90th percentile of the calls' times, in seconds."""
    p99: float
    """The 99th percentile of the calls' times, in seconds."""
    greatest: float
    """The time of the slowest call, in seconds."""


class CaseRepeat(BaseModel):
    """The raw figures of one timed window of one micro-benchmark case."""

    seconds: float
    """The seconds spent inside the timed calls."""
    calls: int
    """The number of timed calls."""
    items: float
    """The number of items that the calls processed, in the case's `unit`."""
    per_second: float
    """The items processed per second."""
    parts: dict[str, float] = {}
    """The seconds spent in each stage of the calls, or empty if a call has no stages."""
    machine_speed: float | None = None
    """The machine's speed on a fixed reference workload just after the window, in loop iterations
    per second, or null if it was not measured.
    """


class Facts(BaseModel):
    """The figures that a micro-benchmark case records in addition to its rate."""

    device: str | None = None
    """The device that the case computed on, or null if the case has no choice of device."""
    first_call_seconds: float | None = None
    """The seconds that the first call took, including any compilation and outside every window, or
    null if it was not timed.
    """
    first_reset_seconds: float | None = None
    """The seconds that the env's first reset took, or null if the case does not time resets."""
    reset_seconds: float | None = None
    """The mean seconds of the env's later resets, or null if none was timed."""
    bytes_per_transition: int | None = None
    """The bytes that one transition takes in the replay, or null outside the `replay` suite."""
    checksum: str | None = None
    """A checksum of what the first calls returned, which must agree between backends, or null
    outside the `vector` suite.
    """


class Case(BaseModel):
    """One operation that a micro-benchmark or a profile times."""

    suite: str
    """The name of the suite that the case belongs to, or of the stage in a profile."""
    name: str
    """The case's name within its suite."""
    unit: str
    """What `per_second` counts, such as steps or samples."""
    status: Literal["pending", "ok", "failed"] = "pending"
    """Whether the case is `pending`, `ok` or `failed`."""
    error: str | None = None
    """Why the case failed, or null if it did not fail."""
    per_second: Estimate | None = None
    """The items processed per second, or null if no repeat has finished or the case failed."""
    call_seconds: Spread | None = None
    """The distribution of one call's time over all repeats, or null if the calls overlap or the
    case has no rate.
    """
    parts: dict[str, float] = {}
    """Each stage's share of the calls' time, adding up to 1, or empty if a call has no stages."""
    setup_seconds: float | None = None
    """The seconds that it took to set the case up, or null if that was not timed."""
    facts: Facts = Facts()
    """The figures that the case records in addition to its rate."""
    repeats: list[CaseRepeat] = []
    """The raw figures of each timed window."""


class MicroResult(RunResult):
    """The result of `micro`, which times single components."""

    kind: Literal["micro"] = "micro"
    """Always `micro`."""
    suites: dict[str, str]
    """A description of what one timed call does in each suite, by the suite's name."""
    cases: list[Case]
    """The cases of all the suites."""
