"""The options that all algorithms share, and those that come with each kind of replay table."""

import math
from abc import abstractmethod
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from rollbench.core.options.declaration import (
    Count,
    Declaration,
    Fraction,
    Options,
    Positive,
    SomeCounts,
    as_count,
    option,
)

LEARNING = Declaration("learning", "learning")
TRAINING = Declaration("training", "measuring", may_change="train")
_ON_POLICY = Declaration("on-policy", "learning")
_OFF_POLICY = Declaration("off-policy", "learning")


class LearningOptions(Options):
    hidden: SomeCounts = option(LEARNING, (64, 64), "Hidden layer sizes of every network.")
    batch_size: Count = option(
        LEARNING, 256, "Rows per update (on-policy), or per gradient step (off-policy)."
    )
    learning_rate: Positive = option(LEARNING, 1e-3, "Adam's step size.")
    gamma: Fraction = option(LEARNING, 0.99, "The discount.")
    normalize: bool = option(
        LEARNING, True, "Normalise observations, and scale values to suit the rewards."
    )
    rollout_length: Count | None = option(
        LEARNING,
        None,
        "Steps per env in a rollout. By default one update's samples ÷ all envs, and at least 16 "
        "(on-policy), or 8 and 4 × --n-step (off-policy).",
        kind="system",
    )
    priority_alpha: Fraction = option(LEARNING, 0.6, "Priority exponent; 0 draws uniformly.")
    priority_beta: Fraction = option(
        LEARNING, 0.4, "Importance-weight exponent, annealed to 1 over --max-steps."
    )
    max_steps: Count = option(TRAINING, 1_000_000, "The budget of a training run, in samples.")


class Demand(NamedTuple):
    """What an algorithm asks of the actors and the replay."""

    samples_per_update: float  # new ones
    rows_per_update: int  # drawn, reuse included
    shortest_rollout: int  # by default
    capacity: int  # the most samples that the table holds
    outstanding_limit: float = math.inf  # samples being collected, queued or trained on at once
    prefill: int = 0
    passes: int = 1  # over each row drawn
    least_threads: int = 1  # of the learner, by default
    weight_copies: int = 4  # in the learner: weights, gradients and Adam's two moments


class AlgorithmOptions(LearningOptions):
    @property
    @abstractmethod
    def demand(self) -> Demand: ...


class OnPolicyOptions(AlgorithmOptions):
    max_policy_lag: Annotated[int, Field(ge=0, le=10**4)] = option(
        _ON_POLICY, 4, "How many published versions old a sample may be when it is trained on."
    )
    max_uses: Annotated[int, Field(gt=0, le=100)] = option(
        _ON_POLICY, 1, "Above 1, segments are drawn again by priority, up to this many uses in all."
    )

    @property
    def fresh_rows(self) -> int:
        """The rows of a batch that are in their first use.

        The share is fixed, so that every actor count solves the same learning problem. It makes
        the mean number of uses (1 + max_uses) ÷ 2, which leaves priority a real choice.
        """
        return -(-2 * self.batch_size // (1 + self.max_uses))

    @property
    def batch_multiple(self) -> int:
        """What a batch size must be divisible by."""
        return 1

    @property
    def demand(self) -> Demand:
        # Reuse needs rows to arrive younger than the bound.
        kept_for_reuse = min(self.max_uses - 1, self.max_policy_lag // 2)
        limit = (self.max_policy_lag + 1 - kept_for_reuse) * self.fresh_rows
        return Demand(self.fresh_rows, self.batch_size, 16, limit, outstanding_limit=limit)

    @model_validator(mode="after")
    def _check_reuse(self) -> Self:
        if self.max_uses > 1 and self.max_policy_lag < 2:
            raise ValueError("--max-uses above 1 needs a --max-policy-lag of at least 2")
        return self


class OffPolicyOptions(AlgorithmOptions):
    samples_per_insert: Positive = option(_OFF_POLICY, 64.0, "Rows trained per sample collected.")
    replay_capacity: Count = option(_OFF_POLICY, 100_000, "Transitions that the table holds.")
    prefill: Count = option(
        _OFF_POLICY,
        ...,
        "Transitions in the table before training starts: 1000, or all it holds.",
        derive=lambda given: min(1000, as_count(given["replay_capacity"])),
    )
    steps_per_update: Annotated[int, Field(gt=0, le=1024)] = option(
        _OFF_POLICY, 16, "Gradient steps per request to the replay, and per published version."
    )
    n_step: Annotated[int, Field(gt=0, le=1000)] = option(
        _OFF_POLICY, 1, "Rewards to sum before bootstrapping from a value."
    )

    @property
    def demand(self) -> Demand:
        rows = self.batch_size * self.steps_per_update
        return Demand(
            samples_per_update=rows / self.samples_per_insert,
            rows_per_update=rows,
            shortest_rollout=max(8, 4 * self.n_step),  # so that few returns are cut short
            capacity=self.replay_capacity,
            prefill=self.prefill,
            # The limiter leaves the actors idle whenever the learner is busy enough for a thread.
            least_threads=2,
        )

    @model_validator(mode="after")
    def _check_prefill(self) -> Self:
        if self.prefill > self.replay_capacity:
            raise ValueError(
                f"--prefill {self.prefill} exceeds --replay-capacity {self.replay_capacity}"
            )
        return self
