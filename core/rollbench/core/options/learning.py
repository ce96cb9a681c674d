"""The options that all algorithms share, and those of on-policy and of off-policy algorithms."""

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
    hidden: SomeCounts = option(
        LEARNING,
        (64, 64),
        "The sizes of the hidden layers in each policy and value network, such as 256,256.",
    )
    batch_size: Count = option(
        LEARNING,
        256,
        "The samples in one training batch: for each update in an on-policy algorithm such as "
        "PPO, and for each gradient step in an off-policy one such as SAC or DQN.",
    )
    learning_rate: Positive = option(LEARNING, 1e-3, "The learning rate of the Adam optimiser.")
    gamma: Fraction = option(LEARNING, 0.99, "The discount factor for future rewards, from 0 to 1.")
    normalize: bool = option(
        LEARNING,
        True,
        "Normalise observations by their running mean and variance, and scale the value targets "
        "to suit the size of the rewards.",
    )
    rollout_length: Count | None = option(
        LEARNING,
        None,
        "The steps that each env takes before its actor sends them to the replay. The default is "
        "one update's new samples divided by the number of envs, and at least 16 for an on-policy "
        "algorithm, or at least 8 and 4 × --n-step for an off-policy one.",
        kind="system",
    )
    priority_alpha: Fraction = option(
        LEARNING,
        0.6,
        "How strongly prioritized replay favours samples with large errors (α), from 0 to 1. With "
        "0, samples are drawn uniformly.",
    )
    priority_beta: Fraction = option(
        LEARNING,
        0.4,
        "The starting exponent of prioritized replay's importance weights (β), from 0 to 1. It "
        "rises to 1 over --max-steps.",
    )
    max_steps: Count = option(
        TRAINING,
        1_000_000,
        "The most samples (env steps) that a training run trains on, such as 2M or 2e6.",
    )


class Demand(NamedTuple):
    """The amounts of data, threads and memory that an algorithm needs with its current options."""

    samples_per_update: float  # newly collected samples that one update consumes
    rows_per_update: int  # samples drawn for one update, including reused ones
    shortest_rollout: int  # the lower bound on the default rollout length, in steps
    capacity: int  # the most samples that the replay's table holds
    outstanding_limit: float = math.inf  # most samples being collected, queued or trained on
    prefill: int = 0  # samples that the table needs before training starts
    passes: int = 1  # how often an update trains on each drawn sample, such as PPO's epochs
    least_threads: int = 1  # the lower bound on the learner's default number of threads
    # The learner's memory, in multiples of the policy's weights: 4 for the weights themselves,
    # their gradients and Adam's two moments.
    weight_copies: int = 4


class AlgorithmOptions(LearningOptions):
    @property
    @abstractmethod
    def demand(self) -> Demand: ...


class OnPolicyOptions(AlgorithmOptions):
    max_policy_lag: Annotated[int, Field(ge=0, le=10**4)] = option(
        _ON_POLICY,
        4,
        "How many updates behind the learner the policy that collected a sample may be, when the "
        "sample is trained on. With 0, collection and training take turns.",
    )
    max_uses: Annotated[int, Field(gt=0, le=100)] = option(
        _ON_POLICY,
        1,
        "The most updates that may train on one sample, up to 100. Above 1, part of each batch is "
        "drawn again by priority, which needs a --max-policy-lag of at least 2.",
    )

    @property
    def fresh_rows(self) -> int:
        """Return how many samples in each batch are being trained on for the first time.

        The fraction is fixed, so that every actor count solves the same learning problem. It makes
        the mean number of uses (1 + max_uses) ÷ 2, so priority decides which samples are reused
        most.
        """
        return -(-2 * self.batch_size // (1 + self.max_uses))

    @property
    def batch_multiple(self) -> int:
        """Return the number that the batch size must be a multiple of."""
        return 1

    @property
    def demand(self) -> Demand:
        # A sample can be reused only if its first use comes before it reaches the lag bound.
        kept_for_reuse = min(self.max_uses - 1, self.max_policy_lag // 2)
        limit = (self.max_policy_lag + 1 - kept_for_reuse) * self.fresh_rows
        return Demand(self.fresh_rows, self.batch_size, 16, limit, outstanding_limit=limit)

    @model_validator(mode="after")
    def _check_reuse(self) -> Self:
        if self.max_uses > 1 and self.max_policy_lag < 2:
            raise ValueError("--max-uses above 1 needs a --max-policy-lag of at least 2")
        return self


class OffPolicyOptions(AlgorithmOptions):
    samples_per_insert: Positive = option(
        _OFF_POLICY,
        64.0,
        "The replay ratio: how many transitions the learner trains on for each new one that the "
        "actors collect. Whichever side is ahead waits for the other.",
    )
    replay_capacity: Count = option(
        _OFF_POLICY, 100_000, "The most transitions that the replay buffer holds."
    )
    prefill: Count = option(
        _OFF_POLICY,
        ...,
        "The transitions to collect before training starts. The default is 1000, or "
        "--replay-capacity if that is smaller.",
        derive=lambda given: min(1000, as_count(given["replay_capacity"])),
    )
    steps_per_update: Annotated[int, Field(gt=0, le=1024)] = option(
        _OFF_POLICY,
        16,
        "The gradient steps in one update, up to 1024. The learner draws from the replay buffer "
        "and publishes its weights once for each update.",
    )
    n_step: Annotated[int, Field(gt=0, le=1000)] = option(
        _OFF_POLICY,
        1,
        "How many steps of reward the TD target sums before it bootstraps from a value estimate, "
        "up to 1000.",
    )

    @property
    def demand(self) -> Demand:
        rows = self.batch_size * self.steps_per_update
        return Demand(
            samples_per_update=rows / self.samples_per_insert,
            rows_per_update=rows,
            shortest_rollout=max(8, 4 * self.n_step),  # so few n-step returns are truncated
            capacity=self.replay_capacity,
            prefill=self.prefill,
            # A busy learner makes the rate limiter pause the actors, which frees a core for it.
            least_threads=2,
        )

    @model_validator(mode="after")
    def _check_prefill(self) -> Self:
        if self.prefill > self.replay_capacity:
            raise ValueError(
                f"--prefill {self.prefill} exceeds --replay-capacity {self.replay_capacity}, "
                "so training could never start: lower --prefill or raise --replay-capacity"
            )
        return self
