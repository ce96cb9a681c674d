"""PPO's options. This module must not import torch, so that --help and the actors start fast."""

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
    # A nearly prime batch size has only tiny divisors, and one full-batch step is better.
    return divisor if divisor >= 32 else batch


class PPOOptions(OnPolicyOptions):
    minibatch_size: Count = option(
        _PPO,
        ...,
        "The samples in one of PPO's gradient steps, which must divide --batch-size. The default "
        f"is its largest divisor from 32 to {_MINIBATCH_ROWS}, or else the whole batch.",
        derive=_minibatch_size,
    )
    epochs: Count = option(
        _PPO, 4, "How many times PPO trains on each batch, in shuffled minibatches."
    )
    gae_lambda: Fraction = option(
        _PPO, 0.95, "The λ of generalised advantage estimation (GAE), from 0 to 1."
    )
    clip_range: Positive = option(
        _PPO,
        0.2,
        "PPO's clipping range: the objective clips the ratio of new to old action probability to "
        "1 ± this.",
    )
    entropy_coef: Annotated[float, Field(ge=0)] = option(
        _PPO,
        0.0,
        "The weight of the entropy bonus in PPO's loss. In a competitive turn-based game, the "
        "default is 0.2.",
    )
    value_coef: Annotated[float, Field(ge=0)] = option(
        _PPO, 0.5, "The weight of the value function's error in PPO's loss."
    )
    max_grad_norm: Positive = option(_PPO, 0.5, "Clip each of PPO's gradients to this norm.")
    initial_std: Positive = option(
        _PPO,
        1.0,
        "The standard deviation that PPO's Gaussian policy starts with, for continuous (Box) "
        "actions.",
    )
    recurrent: Cell | None = option(
        _PPO,
        None,
        "Add a recurrent layer to the policy, as wide as the last size in --hidden. By default "
        "the policy has no memory.",
    )
    sequence_length: Annotated[int, Field(gt=0, le=4096)] = option(
        _PPO,
        16,
        "With --recurrent, the most steps that a gradient is propagated back through time, up to "
        "4096. It must divide --minibatch-size.",
    )
    anneal: bool = option(_PPO, True, "Lower the learning rate linearly to zero over --max-steps.")

    @property
    def batch_multiple(self) -> int:
        return self.minibatch_size

    @property
    def demand(self) -> Demand:
        # The policy network and the value network take 4 copies each.
        return super().demand._replace(passes=self.epochs, weight_copies=8)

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
            raise ValueError(
                "a PPO minibatch needs at least 2 rows, to normalise advantages: raise "
                "--minibatch-size or --batch-size"
            )
        length = self.sequence_length
        if self.recurrent and (self.minibatch_size % length or length > self.fresh_rows):
            raise ValueError(
                f"--sequence-length {length} must divide --minibatch-size {self.minibatch_size}, "
                f"and not exceed the {self.fresh_rows} new samples in each batch"
            )
        return self
