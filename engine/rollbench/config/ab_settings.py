"""What `ab` takes besides a sweep's settings."""

from typing import Annotated, Literal

from pydantic import Field

from rollbench.config.settings import MEASURING
from rollbench.core.options.declaration import Choice, Options, option

Scope = Literal["env", "pipeline"]


class AbSettings(Options):
    scope: Annotated[Literal["auto", "env", "pipeline"], Choice] = option(
        MEASURING,
        "auto",
        "env is the env, its wrappers and the network's inference. pipeline adds the replay and "
        "the learner. auto measures those that run the files that changed.",
    )
    budget: Annotated[float, Field(gt=0, le=86_400)] = option(
        MEASURING, 40.0, "The most seconds to measure for. It stops once a slowdown is clear."
    )
