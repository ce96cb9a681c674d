"""DQN's options. This module must not import torch, so that --help and the actors start fast."""

from typing import Annotated, ClassVar

from pydantic import Field

from rollbench.core.options.declaration import Count, Declaration, Fraction, option
from rollbench.core.options.learning import OffPolicyOptions

_DQN = Declaration("DQN", "learning")


class EpsilonOptions(OffPolicyOptions):
    """The options of ε-greedy exploration, which a user's algorithm that acts like DQN has too."""

    epsilon: Fraction = option(
        _DQN,
        0.4,
        "The chance of a random action (ε) in the env that explores most, from 0 to 1. The other "
        "envs explore less, as --epsilon-alpha sets.",
    )
    epsilon_alpha: Annotated[float, Field(ge=0, le=100)] = option(
        _DQN,
        7.0,
        "Spreads exploration over the envs as in Ape-X: ε falls from --epsilon in the first env "
        "to --epsilon to the power of (1 + this) in the last. With 0, all envs have the same ε.",
    )


class DQNOptions(EpsilonOptions):
    target_period: Count = option(
        _DQN, 128, "The gradient steps between copies of the Q-network to the target network."
    )

    max_grad_norm: ClassVar[float] = 10.0
