"""SAC's own options. This imports no torch."""

from typing import Annotated

from pydantic import Field

from rollbench.core.learning_options import OffPolicyOptions
from rollbench.core.options import Declaration, option


class SACOptions(OffPolicyOptions):
    tau: Annotated[float, Field(gt=0, le=1)] = option(
        Declaration("SAC", "learning"), 0.005, "The targets' step size."
    )
