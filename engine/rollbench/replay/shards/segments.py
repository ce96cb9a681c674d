"""Shards for the on-policy table.

They hold only the observations. The queue stays whole in the coordinator, so rollouts are trained
on in the same order, and within the same lag bound, as without shards.
"""

import heapq
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import replace
from itertools import count, pairwise

import numpy as np

from rollbench.core.data.batches import SegmentBatch
from rollbench.core.data.rollout import Allocate, Ints, Rollout
from rollbench.core.data.spaces import Array, Floats
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.options.learning import OnPolicyOptions
from rollbench.replay.segment_table import SegmentTable, refuse_saved_replay
from rollbench.replay.shards.interface import CallShards, Sharding
from rollbench.replay.shards.references import ARRAY, ROW, SHARD, shard_of
from rollbench.replay.table import TableShape


class ObservationStore:
    """Holds the observations of rollouts until they are too old to be trained on."""

    def __init__(self, options: OnPolicyOptions, shape: TableShape, allocate: Allocate) -> None:
        self._allocate = allocate
        self._keys = count()
        self._deposits: dict[int, tuple[int, tuple[Array, Array]]] = {}  # with their versions

    def deposit(self, rollout: Rollout, version: int) -> int:
        self._deposits[key := next(self._keys)] = version, (rollout.obs, rollout.last_obs)
        return key

    def restore(self, state: Mapping[str, Array]) -> None:
        refuse_saved_replay()

    def observations(self, references: Ints, oldest_version: int) -> Array:
        """Return the observations at these references, and drop those of older versions."""
        arrays = references[:, ARRAY]
        like = self._array(arrays[0])
        found = self._allocate((len(references), *like.shape[1:]), like.dtype)
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(arrays)) + 1, len(arrays)]):
            rows = references[start:stop, ROW]
            # With the default mode, NumPy would copy the result once more.
            self._array(arrays[start]).take(rows, axis=0, out=found[start:stop], mode="clip")
        self._deposits = {
            key: kept for key, kept in self._deposits.items() if kept[0] >= oldest_version
        }
        return found

    def _array(self, number: int) -> Array:
        return self._deposits[number // 2][1][number % 2]


class ShardedSegmentTable(SegmentTable):
    def __init__(
        self,
        options: OnPolicyOptions,
        shape: TableShape,
        rng: np.random.Generator,
        allocate: Allocate = np.empty,
    ) -> None:
        super().__init__(options, shape, rng, allocate)
        self._lost_shards: set[int] = set()
        self._lost = 0
        self._draw_numbers = count()
        # For each batch in training: the number of its draw, and its (version, rollout) pairs.
        self._drawn: deque[tuple[int, list[tuple[int, Rollout]]]] = deque()

    def insert(self, rollout: Rollout, version: int, reserved: bool = True) -> None:
        if len(rollout) and shard_of(rollout) in self._lost_shards:
            self.release(int(reserved))
            self._lost += len(rollout)
        else:
            super().insert(rollout, version, reserved)

    def settle(self, errors: Floats) -> None:
        super().settle(errors)
        self._drawn.popleft()

    def lose(self, shard: int) -> None:
        self._lost_shards.add(shard)
        lost = sum(len(rollout) for _, _, rollout in self._queue if shard_of(rollout) == shard)
        self._queue = [entry for entry in self._queue if shard_of(entry[2]) != shard]
        heapq.heapify(self._queue)
        self._queued, self._lost = self._queued - lost, self._lost + lost
        self._pool.clear()  # Its samples have all been trained on once, so none of them is lost.

    def take_back(self, draw: int) -> None:
        """Return the batch's surviving rollouts to the queue."""
        position = [number for number, _ in self._drawn].index(draw)
        _, parts = self._drawn[position]
        del self._drawn[position], self._unsettled[position]
        self._version -= 1
        self._pool.clear()
        for version, rollout in parts:
            self.insert(rollout, version, reserved=False)

    def rows_by_shard(self) -> dict[int, int]:
        rows: Counter[int] = Counter()
        for _, _, rollout in self._queue:
            rows[shard_of(rollout)] += len(rollout)
        return dict(rows)

    def ledger(self) -> Ledger:
        return replace(super().ledger(), lost=self._lost)

    def _take(self, rows: int) -> list[tuple[int, Rollout]]:
        parts = super()._take(rows)
        self._drawn.append((next(self._draw_numbers), parts))
        return parts


class ObservationReader:
    """Replaces the references in each batch with the observations that they stand for."""

    def __init__(
        self,
        options: OnPolicyOptions,
        shape: TableShape,
        rng: np.random.Generator,
        call: CallShards,
    ) -> None:
        self._call = call
        # No later batch holds a sample that an older version of the weights collected.
        self._oldest_version = -options.max_policy_lag

    def read(self, drawn: SegmentBatch) -> SegmentBatch | None:
        rollout = drawn.rollout
        references = np.concatenate([rollout.obs, rollout.last_obs])
        shards = references[:, SHARD]
        places = {shard: np.flatnonzero(shards == shard) for shard in np.unique(shards).tolist()}
        wanted = {shard: (references[rows], self._oldest_version) for shard, rows in places.items()}
        parts = self._call("observations", wanted)
        if len(parts) < len(places):
            return None
        like = next(iter(parts.values()))
        found = np.empty((len(references), *like.shape[1:]), like.dtype)
        for shard, part in parts.items():
            found[places[shard]] = part
        obs, last_obs = np.split(found, [len(rollout)])
        return replace(drawn, rollout=replace(rollout, obs=obs, last_obs=last_obs))

    def settle(self, errors: Floats) -> None:
        self._oldest_version += 1

    def state(self) -> None:
        return None


SEGMENT_SHARDING = Sharding(ObservationStore, ShardedSegmentTable, ObservationReader)
