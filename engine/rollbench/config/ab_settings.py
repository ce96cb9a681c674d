"""The options that `ab` takes in addition to a sweep's settings."""

from typing import Annotated, Literal

from pydantic import Field

from rollbench.config.settings import MEASURING
from rollbench.core.options.declaration import Choice, Options, option
from rollbench.core.options.units import InSeconds

Scope = Literal["env", "pipeline"]


class AbSettings(Options):
    scope: Annotated[Literal["auto", "env", "pipeline"], Choice] = option(
        MEASURING,
        "auto",
        "What to time: env covers the env, its wrappers and the network's inference, and pipeline "
        "adds the replay and the learner. With auto, ab picks the scope that runs the changed "
        "files.",
    )
    budget: Annotated[float, Field(gt=0, le=86_400), InSeconds] = option(
        MEASURING,
        40.0,
        "The most seconds to measure for, up to 86,400. ab stops sooner once a slowdown is clear.",
    )
