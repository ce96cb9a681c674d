"""DQN's own options. This imports no torch."""

from typing import Annotated, ClassVar

from pydantic import Field

from rollbench.core.options.declaration import Count, Declaration, Fraction, option
from rollbench.core.options.learning import OffPolicyOptions

_DQN = Declaration("DQN", "learning")


class EpsilonOptions(OffPolicyOptions):
    epsilon: Fraction = option(_DQN, 0.4, "The first env's chance of a random action.")
    epsilon_alpha: Annotated[float, Field(ge=0, le=100)] = option(
        _DQN, 7.0, "The last env has --epsilon to the power of 1 + this; 0 gives all the same."
    )


class DQNOptions(EpsilonOptions):
    target_period: Count = option(
        _DQN, 128, "Gradient steps between copies of the network to its target."
    )

    max_grad_norm: ClassVar[float] = 10.0
