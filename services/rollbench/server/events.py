"""What the service and a run's process tell each other, as lines of JSON."""

import errno
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from rollbench.bench.live import Live


class _Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")  # a diverged run's return is NaN


class Order(_Record):
    settings: dict[str, Any]
    folder: str
    address: str | None
    tune: dict[str, Any] | None = None


class Said(_Record):
    kind: Literal["said"] = "said"
    text: str


class Counted(_Record):
    kind: Literal["counted"] = "counted"
    live: Live


class Saved(_Record):
    kind: Literal["saved"] = "saved"
    summary: str  # result.json without the raw repeats


class Ended(_Record):
    kind: Literal["ended"] = "ended"
    outcome: Literal["complete", "failed", "bad_input", "interrupted", "disk_full"]
    error: str = ""


Event = Said | Counted | Saved | Ended
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])


def disk_is_full(error: BaseException | None) -> bool:
    """Whether that is what `error` began with."""
    while error and getattr(error, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
        error = error.__context__
    return error is not None
