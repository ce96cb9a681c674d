"""The interface that the on-policy and off-policy replay tables share."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from rollbench.core.data.batches import ReplayBatch
from rollbench.core.data.messages import BatchStats
from rollbench.core.data.rollout import Allocate, Rollout
from rollbench.core.data.spaces import Array, Floats, Spaces
from rollbench.core.metrics.ledger import Ledger


class TableShape(NamedTuple):
    """The spaces, actor count and rollout size of the run that a replay table is built for."""

    spaces: Spaces
    actors: int
    envs: int  # env copies per actor
    rollout_length: int
    resumed_at: int = 0  # the number of samples trained on before the run was resumed
    shards: int = 1


class Table(Protocol):
    """A replay buffer that also limits how far the actors and the learner get ahead of each other.

    No method blocks. A call that cannot be served returns False or None, and the caller retries it
    after any other call. Batches get their new priorities in the order in which they were drawn,
    and batch `n` is trained on by version `n` of the weights.
    """

    def __init__(
        self,
        options: Any,
        shape: TableShape,
        rng: np.random.Generator,
        allocate: Allocate = np.empty,
    ) -> None:
        """Build an empty table, which writes its batches into arrays from `allocate`."""

    @staticmethod
    def check(options: Any, shape: TableShape, memory_limit: int) -> None:
        """Raise `BadInput` if the table cannot work with these options, suggesting a fix."""

    @staticmethod
    def sample_bytes(spaces: Spaces) -> int:
        """Return about how many bytes of memory the table needs for one sample."""

    def reserve(self) -> bool:
        """Reserve room for one rollout. Return False if the actors are too far ahead."""

    def wanted(self) -> int | None:
        """Return how many samples the latest reserved rollout needs to complete the batch.

        Returns None if the table can use a rollout of any size, without dropping the surplus.
        """

    def release(self, reservations: int) -> None:
        """Cancel reservations for rollouts that a dead actor will never deliver."""

    def insert(self, rollout: Rollout, version: int, reserved: bool = True) -> None:
        """Take a rollout, which uses up one reservation if `reserved` is true.

        The table may keep the rollout's arrays, so the caller must not change them.
        """

    def draw(self) -> tuple[ReplayBatch, BatchStats] | None:
        """Return the next batch and its statistics, or None if there are too few samples."""

    def settle(self, errors: Floats) -> None:
        """Finish the oldest batch in training, and update its priorities from its rows' errors."""

    def state(self) -> dict[str, Array] | None:
        """Return a copy of the table's contents for a checkpoint, or None if none is saved."""

    def restore(self, state: Mapping[str, Array]) -> None:
        """Load a checkpoint's samples into an empty table. The ledger does not count them."""

    def fill(self) -> float:
        """Return the fraction of the table's capacity that is in use."""

    def ledger(self) -> Ledger:
        """Return the counts of used, dropped and pending samples that the table keeps."""
