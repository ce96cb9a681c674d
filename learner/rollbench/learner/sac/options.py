"""SAC's options. This module must not import torch, so that --help and the actors start fast."""

from typing import Annotated

from pydantic import Field

from rollbench.core.options.declaration import Declaration, option
from rollbench.core.options.learning import Demand, OffPolicyOptions


class SACOptions(OffPolicyOptions):
    tau: Annotated[float, Field(gt=0, le=1)] = option(
        Declaration("SAC", "learning"),
        0.005,
        "The fraction of the way that each target critic moves towards its critic after a "
        "gradient step (Polyak averaging), above 0 and up to 1.",
    )

    @property
    def demand(self) -> Demand:
        # The policy and two critics take 4 copies each, and the two target critics 1 each.
        return super().demand._replace(weight_copies=14)
