"""The rollout, batch and message sizes of a job, which each point stores for forecasts."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from rollbench.core.options.learning import Demand

ACTOR_BYTES = 60 * 2**20
"""The least memory that an actor needs: a Ray worker that has imported NumPy and Gymnasium."""


@dataclass(frozen=True)
class Bytes:
    """The sizes of a job's messages and of its replay table."""

    step: float
    """The bytes that one sample takes in a rollout."""
    first_observation: int
    """The bytes of the initial observation, which a rollout holds once for each of the actor's
    `columns`.
    """
    weights: int
    """The bytes of one copy of the policy's weights."""
    table: int
    """The bytes of the replay's table when it is full."""


@dataclass(frozen=True)
class Sizing:
    """The sizes that determine a job's rollout length and how many actors it can have."""

    actors: int
    """The number of actors."""
    columns: int
    """The samples that one actor gets from stepping all of its envs once."""
    fixed_length: int | None
    """The rollout length in steps that the user set, or null if rollbench chooses it."""
    shortest_rollout: int
    """The fewest steps per env that the algorithm accepts in a rollout whose length rollbench
    chooses.
    """
    samples_per_update: float
    """The new samples that one update consumes."""
    outstanding_limit: float | None
    """The most samples that the lag bound allows to be in collection, queued or in training at
    once, or null without a lag bound.
    """
    learner_threads: int
    """The number of CPU threads that the learner computes with."""
    backend: str
    """The runtime that ran the job: `ray` or `serial`."""
    vectorization: str
    """How each actor steps its env copies, such as `sync`, `threads` or `async`."""
    bytes: Bytes | None
    """The sizes of the messages and the table, or null if the result did not record them."""
    inference: Literal["actor", "central", "direct"] = "actor"
    """Where the network ran: in each `actor` on one CPU thread, in a `central` server, or in a lone
    actor with `direct` use of the device or the spare cores.
    """
    inference_threads: int = 1
    """The number of CPU threads that ran the network."""
    env_device: str | None = None
    """The device that a simulator written in JAX or torch ran on, or null for any other env."""
    shards: int = 1
    """The number of processes that held the replay's samples."""
    call_share: float | None = None
    """The share of an actor's inference time that does not grow with its envs, or null if that is
    unknown or the number of envs cannot change.
    """

    @classmethod
    def of(
        cls,
        demand: Demand,
        *,
        actors: int,
        columns: int,
        fixed_length: int | None,
        learner_threads: int,
        backend: str,
        vectorization: str,
        bytes: Bytes | None = None,
    ) -> "Sizing":
        limit = demand.outstanding_limit if math.isfinite(demand.outstanding_limit) else None
        batches = demand.shortest_rollout, demand.samples_per_update, limit
        return cls(
            actors, columns, fixed_length, *batches, learner_threads, backend, vectorization, bytes
        )

    def at(self, actors: int) -> "Sizing":
        """Return the same sizes for another number of actors."""
        return replace(self, actors=actors)

    @property
    def rollout_length(self) -> int:
        one_update = math.ceil(self.samples_per_update / (self.actors * self.columns))
        return self.fixed_length or max(self.shortest_rollout, one_update)

    @property
    def rollout_size(self) -> int:
        """The samples in one actor's rollout."""
        return self.columns * self.rollout_length

    @property
    def round_size(self) -> int:
        """The samples in one rollout from every actor."""
        return self.actors * self.rollout_size

    @property
    def fits(self) -> bool:
        """Whether one rollout from every actor is within the lag bound."""
        return self.round_size <= (self.outstanding_limit or math.inf)

    @property
    def most_actors(self) -> float:
        """The largest number of actors whose rollouts fit within the lag bound.

        With a lag bound of 0, a smaller number fits only if it also divides the batch.
        """
        shortest = self.columns * (self.fixed_length or self.shortest_rollout)
        return self.outstanding_limit // shortest if self.outstanding_limit else math.inf

    def looks_ahead(self, round_size: int) -> bool:
        """Return whether the lag bound has room for two rollouts from every actor.

        If so, an actor can get the permit for its next rollout while it collects the current one,
        and need not wait between the two.
        """
        return 2 * round_size + self.samples_per_update <= (self.outstanding_limit or math.inf)
