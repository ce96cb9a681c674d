"""PPO's own options. This imports no torch."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from rollbench.core.models.recurrent_cell import Cell
from rollbench.core.options.declaration import (
    Count,
    Declaration,
    Fraction,
    Positive,
    as_count,
    option,
)
from rollbench.core.options.learning import Demand, OnPolicyOptions

_PPO = Declaration("PPO", "learning")
_MINIBATCH_ROWS = 512


def _minibatch_size(given: Mapping[str, Any]) -> int:
    batch = as_count(given["batch_size"])
    divisor = max(n for n in range(1, _MINIBATCH_ROWS + 1) if batch % n == 0)
    # A near-prime batch has only tiny divisors; one full-batch step is the lesser evil.
    return divisor if divisor >= 32 else batch


class PPOOptions(OnPolicyOptions):
    minibatch_size: Count = option(
        _PPO,
        ...,
        f"Rows per gradient step: by default the batch's largest divisor up to {_MINIBATCH_ROWS}.",
        derive=_minibatch_size,
    )
    epochs: Count = option(_PPO, 4, "Passes over each batch.")
    gae_lambda: Fraction = option(_PPO, 0.95, "GAE's λ.")
    clip_range: Positive = option(_PPO, 0.2, "How far the probability ratio may leave 1.")
    entropy_coef: Annotated[float, Field(ge=0)] = option(
        _PPO, 0.0, "The entropy bonus. In a turn-based game of rivals, the default is 0.2."
    )
    value_coef: Annotated[float, Field(ge=0)] = option(_PPO, 0.5, "The value loss's weight.")
    max_grad_norm: Positive = option(_PPO, 0.5, "A longer gradient is scaled down to this norm.")
    initial_std: Positive = option(_PPO, 1.0, "The first standard deviation of Box actions.")
    recurrent: Cell | None = option(
        _PPO, None, "Give the policy memory, as wide as the last of --hidden."
    )
    sequence_length: Annotated[int, Field(gt=0, le=4096)] = option(
        _PPO, 16, "With --recurrent, the most steps that a gradient goes back through."
    )
    anneal: bool = option(_PPO, True, "Take the learning rate to zero over --max-steps.")

    @property
    def batch_multiple(self) -> int:
        return self.minibatch_size

    @property
    def demand(self) -> Demand:
        return super().demand._replace(passes=self.epochs, weight_copies=8)  # two networks

    def learning_rate_after(self, updates: int) -> float:
        spent = min(1, updates / math.ceil(self.max_steps / self.fresh_rows)) if self.anneal else 0
        return self.learning_rate * (1 - spent)

    @model_validator(mode="after")
    def _check_minibatch(self) -> Self:
        if self.batch_size % self.minibatch_size:
            raise ValueError(
                f"--minibatch-size {self.minibatch_size} must divide --batch-size {self.batch_size}"
            )
        if self.minibatch_size < 2:
            raise ValueError("a PPO minibatch needs at least 2 rows, to normalise advantages")
        length = self.sequence_length
        if self.recurrent and (self.minibatch_size % length or length > self.fresh_rows):
            raise ValueError(
                f"--sequence-length {length} must divide --minibatch-size {self.minibatch_size}, "
                f"and not exceed a batch's {self.fresh_rows} new rows"
            )
        return self
