"""The sizes of a job, which are all that a forecast needs of it. They are stored with a point."""

import math
from dataclasses import dataclass, replace

from rollbench.core.options.learning import Demand

ACTOR_BYTES = 60 * 2**20  # the least that a Ray worker with NumPy and Gymnasium holds


@dataclass(frozen=True)
class Bytes:
    step: float  # of one sample in a rollout
    first_observation: int  # once for each column of a rollout
    weights: int
    table: int  # when it is full


@dataclass(frozen=True)
class Sizing:
    actors: int
    columns: int  # of each actor: the samples in one step of all its envs
    fixed_length: int | None  # of rollouts, if the user gave one
    shortest_rollout: int
    samples_per_update: float
    outstanding_limit: float | None  # None without a lag bound
    learner_threads: int
    backend: str
    vectorization: str
    bytes: Bytes | None  # None in a result of the first release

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
        return replace(self, actors=actors)

    @property
    def rollout_length(self) -> int:
        one_update = math.ceil(self.samples_per_update / (self.actors * self.columns))
        return self.fixed_length or max(self.shortest_rollout, one_update)

    @property
    def rollout_size(self) -> int:
        return self.columns * self.rollout_length

    @property
    def round_size(self) -> int:
        return self.actors * self.rollout_size

    @property
    def fits(self) -> bool:
        """Whether one rollout from every actor is within the lag bound."""
        return self.round_size <= (self.outstanding_limit or math.inf)

    @property
    def most_actors(self) -> float:
        """That can fit. Under a lag bound of 0, a smaller count must also divide the batch."""
        shortest = self.columns * (self.fixed_length or self.shortest_rollout)
        return self.outstanding_limit // shortest if self.outstanding_limit else math.inf

    def looks_ahead(self, round_size: int) -> bool:
        """Whether an actor may hold a second reservation, and so never stall."""
        return 2 * round_size + self.samples_per_update <= (self.outstanding_limit or math.inf)
