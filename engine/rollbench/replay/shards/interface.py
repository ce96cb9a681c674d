"""The three parts of a sharded replay: a shard's store, the coordinator's table and the reader."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from rollbench.core.data.batches import ReplayBatch
from rollbench.core.data.rollout import Allocate, Rollout
from rollbench.core.data.spaces import Array, Floats
from rollbench.replay.table import Table, TableShape

CallShards = Callable[[str, Mapping[int, tuple[Any, ...]]], dict[int, Any]]
"""Calls one method of several shards' stores at once, given the arguments for each shard.

It returns the result of each shard, and leaves out the shards that have been lost.
"""


class ShardStore(Protocol):
    """What one shard holds. The reader that belongs to it calls its further methods by name."""

    def __init__(self, options: Any, shape: TableShape, allocate: Allocate) -> None: ...

    def deposit(self, rollout: Rollout, version: int) -> int:
        """Keep a rollout that is not empty, and return a key for it."""

    def restore(self, state: Mapping[str, Array]) -> None:
        """Load this shard's part of a saved replay."""


class ShardedTable(Table, Protocol):
    """A table of rollouts whose observations are references. Only its reader can use its draws."""

    def lose(self, shard: int) -> None:
        """Count a shard's samples as gone, including any whose hand-offs are still on their way."""

    def take_back(self, draw: int) -> None:
        """Undo the draw with this number, from which the reader could make no batch."""

    def rows_by_shard(self) -> dict[int, int]:
        """Return how many of the table's samples each shard holds."""


class ShardReader(Protocol):
    """Makes the learner's batches from the table's draws, in the order in which they were drawn."""

    def __init__(
        self, options: Any, shape: TableShape, rng: np.random.Generator, call: CallShards
    ) -> None: ...

    def read(self, drawn: Any) -> ReplayBatch | None:
        """Return the batch for a draw, or None if a lost shard has left too little for one."""

    def settle(self, errors: Floats) -> None:
        """Finish the oldest batch in training, given its rows' errors."""

    def state(self) -> dict[str, Array] | None:
        """Return the shards' contents as one table would save them, or None if none is saved."""


class Sharding(NamedTuple):
    """The classes that together do the work of one kind of table."""

    store: type[ShardStore]
    table: type[ShardedTable]
    reader: type[ShardReader]
