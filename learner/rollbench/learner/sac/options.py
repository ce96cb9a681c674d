"""SAC's own options. This imports no torch."""

from typing import Annotated

from pydantic import Field

from rollbench.core.options.declaration import Declaration, option
from rollbench.core.options.learning import Demand, OffPolicyOptions


class SACOptions(OffPolicyOptions):
    tau: Annotated[float, Field(gt=0, le=1)] = option(
        Declaration("SAC", "learning"), 0.005, "The targets' step size."
    )

    @property
    def demand(self) -> Demand:
        return super().demand._replace(weight_copies=14)  # an actor, two critics and their targets
