"""What `ab` takes besides a sweep's settings."""

from typing import Annotated, Literal

from pydantic import Field

from rollbench.config.settings import MEASURING
from rollbench.core.options import Choice, Options, option

Scope = Literal["env", "pipeline"]


class AbSettings(Options):
    scope: Annotated[Scope, Choice] = option(
        MEASURING,
        "env",
        "env is the env, its wrappers and the network's inference. pipeline adds the replay and "
        "the learner.",
    )
    budget: Annotated[float, Field(gt=0, le=86_400)] = option(
        MEASURING, 40.0, "The most seconds to measure for. It stops once the answer is clear."
    )
