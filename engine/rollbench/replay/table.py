"""What the replay does for any algorithm."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from rollbench.core.data.batches import Batch
from rollbench.core.data.messages import BatchStats
from rollbench.core.data.rollout import Rollout
from rollbench.core.data.spaces import Array, Floats, Spaces
from rollbench.core.metrics.ledger import Ledger


class TableShape(NamedTuple):
    """The job that a table serves."""

    spaces: Spaces
    actors: int
    envs: int  # of each actor
    rollout_length: int
    resumed_at: int = 0  # samples


class Table(Protocol):
    """No call blocks: one that cannot be served says so, and is tried again after any other.

    Batches are settled in the order in which they were drawn, and batch `n` is trained on by
    version `n` of the weights.
    """

    def __init__(self, options: Any, shape: TableShape, rng: np.random.Generator) -> None: ...

    @staticmethod
    def check(options: Any, shape: TableShape, memory_limit: int) -> None:
        """Raise `BadInput`, with a value that would work, if it cannot serve this job."""

    @staticmethod
    def sample_bytes(spaces: Spaces) -> int: ...

    def reserve(self) -> bool:
        """Make room for one rollout, if the actors are not too far ahead."""

    def wanted(self) -> int | None:
        """The samples to collect for the latest reservation, if any more would only be dropped."""

    def release(self, reservations: int) -> None:
        """Give back room that a dead actor will never fill."""

    def insert(self, rollout: Rollout, version: int, reserved: bool = True) -> None:
        """Take a rollout that was reserved for. The table keeps a copy, not the arrays."""

    def draw(self) -> tuple[Batch, BatchStats] | None:
        """The next batch, if the learner is not too far ahead."""

    def settle(self, errors: Floats) -> None:
        """The oldest unsettled batch has been trained on, with these errors for its rows."""

    def state(self) -> dict[str, Array] | None:
        """A copy of what a resumed run could draw from, or None if it could use nothing."""

    def restore(self, state: Mapping[str, Array]) -> None:
        """Take such a copy into an empty table. Its samples are in no term of the ledger."""

    def fill(self) -> float:
        """The share of the table that is in use."""

    def ledger(self) -> Ledger:
        """The terms that are counted in the table."""
