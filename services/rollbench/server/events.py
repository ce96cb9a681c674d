"""Defines the messages between the service and a run's process, which travel as JSON lines."""

import errno
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from rollbench.bench.live import Live


class _Record(BaseModel):
    # The return of a run that diverged is NaN.
    model_config = ConfigDict(ser_json_inf_nan="constants")


class RunOrder(_Record):
    """The service's instruction to a run's process: the settings, output folder and Ray address."""

    settings: dict[str, Any]
    folder: str
    address: str | None
    most_envs: int  # the operator's limit, for a sweep that chooses its own env counts
    tune: dict[str, Any] | None = None


class LogEvent(_Record):
    """A line of progress that the run's process has logged."""

    kind: Literal["said"] = "said"
    text: str


class CountersEvent(_Record):
    """The run's live counters and timers, for the Prometheus metrics."""

    kind: Literal["counted"] = "counted"
    live: Live


class SavedEvent(_Record):
    """The run's process has saved its result."""

    kind: Literal["saved"] = "saved"
    summary: str  # The contents of result.json, without the raw repeats.


class EndedEvent(_Record):
    """The run's process has finished, with this outcome."""

    kind: Literal["ended"] = "ended"
    outcome: Literal["complete", "failed", "bad_input", "interrupted", "disk_full"]
    error: str = ""


RunEvent = LogEvent | CountersEvent | SavedEvent | EndedEvent
EVENT: TypeAdapter[RunEvent] = TypeAdapter(Annotated[RunEvent, Field(discriminator="kind")])


def disk_is_full(error: BaseException | None) -> bool:
    """Return whether an error, or one that led to it, reports a full disk or an exceeded quota."""
    while error and getattr(error, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
        error = error.__context__
    return error is not None
