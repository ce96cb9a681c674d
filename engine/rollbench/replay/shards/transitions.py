"""Shards for the off-policy table, each with a ring buffer and a sum tree of its own.

A batch takes two rounds of calls. First every shard applies its inserts and its new priorities, and
returns its total priority. The reader then lays those totals end to end, draws points along the
whole line, and asks each shard for the rows at its points. A row's chance of being drawn is
therefore exactly what it would be in one table.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from rollbench.core.data.batches import TransitionBatch
from rollbench.core.data.rollout import Allocate, Ints, Rollout
from rollbench.core.data.spaces import Array, Floats
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.options.learning import OffPolicyOptions
from rollbench.replay.prioritization import Doubles, Prioritization, stratified
from rollbench.replay.shards import saved
from rollbench.replay.shards.interface import CallShards, Sharding
from rollbench.replay.shards.references import NOWHERE, key_of, shard_of
from rollbench.replay.table import TableShape
from rollbench.replay.transition_table import TransitionTable
from rollbench.replay.transitions import TakenRows, TransitionRing, row_dtype


def shard_capacity(options: OffPolicyOptions, shape: TableShape) -> int:
    return math.ceil(options.replay_capacity / shape.shards)


class Admissions(NamedTuple):
    """The table's permission to draw one batch, and what the limiter has admitted before it."""

    keys: dict[int, list[int]]  # by shard, the deposits admitted since the previous draw
    inserted: int  # all samples admitted so far, which set β


class _NewPriorities(NamedTuple):
    keys: Ints
    priorities: Doubles


class TransitionStore:
    """Holds each rollout apart until the limiter admits it, and then in a ring buffer."""

    def __init__(self, options: OffPolicyOptions, shape: TableShape, allocate: Allocate) -> None:
        self._ring = TransitionRing(
            shape.spaces,
            shard_capacity(options, shape),
            Prioritization(),  # The reader computes the priorities and draws the random numbers.
            np.random.default_rng(0),
            options.gamma,
            options.n_step,
            allocate,
        )
        self._keys = count()
        self._waiting: dict[int, Rollout] = {}

    def deposit(self, rollout: Rollout, version: int) -> int:
        self._waiting[key := next(self._keys)] = rollout
        return key

    def restore(self, state: Mapping[str, Array]) -> None:
        self._ring.restore(state)

    def apply(
        self, updates: list[_NewPriorities], admitted: list[int], highest: float
    ) -> tuple[float, float]:
        """Set priorities and insert deposits. Return the total priority and the highest so far."""
        ring = self._ring
        ring.highest = max(ring.highest, highest)
        for keys, priorities in updates:
            ring.set_priorities(keys, priorities)
        for key in admitted:
            ring.insert(self._waiting.pop(key))
        return ring.total_priority, ring.highest

    def take(self, fractions: Doubles) -> TakenRows:
        return self._ring.take(fractions)

    def state(self) -> dict[str, Array]:
        return self._ring.state()


class _AdmissionLog:
    """Takes the place of the table's ring buffer, and only records what each shard should hold."""

    def __init__(self, capacity: int, shards: int) -> None:
        self.inserted = 0
        self.by_shard: Counter[int] = Counter()
        self.restored: Counter[int] = Counter()
        self.capacity, self._shards = capacity, shards
        self._new_keys: defaultdict[int, list[int]] = defaultdict(list)

    def insert(self, rollout: Rollout) -> None:
        self._new_keys[shard_of(rollout)].append(key_of(rollout))
        self.by_shard[shard_of(rollout)] += len(rollout)
        self.inserted += len(rollout)

    def draw(self, steps: int, size: int) -> tuple[Ints, Any]:
        keys, self._new_keys = dict(self._new_keys), defaultdict(list)
        return np.empty(0, np.int64), Admissions(keys, self.inserted)

    def update(self, keys: Ints, errors: Floats) -> None:
        """Do nothing, because the reader sends the priorities to the shards."""

    def held(self) -> dict[int, int]:
        written = self.by_shard + self.restored
        return {shard: min(rows, self.capacity) for shard, rows in written.items()}

    @property
    def fill(self) -> float:
        return sum(self.held().values()) / (self.capacity * self._shards)

    def state(self) -> None:
        """Save nothing, because the reader collects the shards' contents."""

    def restore(self, state: Mapping[str, Array]) -> None:
        for shard in range(self._shards):
            self.restored[shard] = len(state["priorities"][shard :: self._shards])


class ShardedTransitionTable(TransitionTable):
    def _build_store(
        self, shape: TableShape, rng: np.random.Generator, allocate: Allocate
    ) -> _AdmissionLog:
        self._log = _AdmissionLog(shard_capacity(self._options, shape), shape.shards)
        self._lost_shards: set[int] = set()
        self._elsewhere = Ledger()  # the samples that are neither in the queue nor in a live shard
        return self._log

    def insert(self, rollout: Rollout, version: int, reserved: bool = True) -> None:
        shard = shard_of(rollout) if len(rollout) else None
        if shard == NOWHERE or shard in self._lost_shards:
            self.release(int(reserved))
            rows = len(rollout)
            self._elsewhere += Ledger(pending=rows) if shard == NOWHERE else Ledger(lost=rows)
        else:
            super().insert(rollout, version, reserved)

    def lose(self, shard: int) -> None:
        self._lost_shards.add(shard)
        lost = sum(len(rollout) for rollout, _ in self._waiting if shard_of(rollout) == shard)
        self._waiting = deque(each for each in self._waiting if shard_of(each[0]) != shard)
        erased = min(self._log.by_shard.pop(shard, 0), self._log.capacity)
        del self._log.restored[shard]
        self._elsewhere += Ledger(lost=lost, erased=erased)

    def take_back(self, draw: int) -> None:
        """Forget the draw. Its credit stays spent, so that the actors can refill the shards."""
        self._unsettled.pop()

    def rows_by_shard(self) -> dict[int, int]:
        return self._log.held()

    def ledger(self) -> Ledger:
        return super().ledger() + self._elsewhere


class TransitionReader:
    """Draws each batch by priority from all shards, and sends each new priority to its shard."""

    def __init__(
        self,
        options: OffPolicyOptions,
        shape: TableShape,
        rng: np.random.Generator,
        call: CallShards,
    ) -> None:
        self._options, self._rng, self._call = options, rng, call
        self._prioritization = Prioritization.of(options, shape.resumed_at)
        self._row_dtype = row_dtype(shape.spaces)
        self._highest = 1.0
        # The priorities that each live shard has yet to get.
        self._updates: dict[int, list[_NewPriorities]] = {n: [] for n in range(shape.shards)}
        # For each batch in training and each shard: the places of its rows, and their keys.
        self._unsettled: deque[dict[int, tuple[Ints, Ints]]] = deque()

    def read(self, drawn: Admissions) -> TransitionBatch | None:
        steps, size = self._options.steps_per_update, self._options.batch_size
        totals = self._apply(drawn.keys)
        while totals:
            places, fractions = _share_out(stratified(self._rng, steps, size), totals)
            parts = self._call("take", {shard: (each,) for shard, each in fractions.items()})
            if len(parts) == len(places):
                self._unsettled.append({n: (places[n], part.keys) for n, part in parts.items()})
                rows = _merged([(places[shard], part) for shard, part in parts.items()])
                priorities = rows.priorities.reshape(steps, size)
                weights = self._prioritization.weights(priorities, drawn.inserted)
                return rows.as_batch(self._row_dtype, weights)
            totals = self._apply({})  # A shard was lost, so draw again from the others.
        return None

    def settle(self, errors: Floats) -> None:
        priorities = self._prioritization.priorities(errors)
        self._highest = max(self._highest, priorities.max())
        for shard, (places, keys) in self._unsettled.popleft().items():
            if shard in self._updates:
                self._updates[shard].append(_NewPriorities(keys, priorities[places]))

    def state(self) -> dict[str, Array] | None:
        self._apply({})
        states = self._call("state", dict.fromkeys(self._updates, ()))
        return saved.merged(list(states.values()), self._options.replay_capacity)

    def _apply(self, admitted: Mapping[int, list[int]]) -> dict[int, float]:
        """Bring the shards up to date, and return the total priority of each that holds rows."""
        arguments = {
            shard: (self._updates.get(shard, []), admitted.get(shard, []), self._highest)
            for shard in sorted({*self._updates, *admitted})
        }
        answers = self._call("apply", arguments)
        self._updates = {shard: [] for shard in answers}
        self._highest = max([self._highest, *(highest for _, highest in answers.values())])
        return {shard: total for shard, (total, _) in answers.items() if total > 0}


def _share_out(
    fractions: Doubles, totals: Mapping[int, float]
) -> tuple[dict[int, Ints], dict[int, Doubles]]:
    """Find the shard in which each fraction of the whole priority falls.

    Returns, by shard, the indices of its fractions, and those as fractions of its own total.
    """
    ends = np.cumsum(list(totals.values()))
    points = fractions * ends[-1]
    owners = np.searchsorted(ends[:-1], points, side="right")
    places, own_fractions = {}, {}
    for index, (shard, total) in enumerate(totals.items()):
        if len(own := np.flatnonzero(owners == index)):
            start = ends[index - 1] if index else 0.0
            places[shard], own_fractions[shard] = own, (points[own] - start) / total
    return places, own_fractions


def _merged(parts: list[tuple[Ints, TakenRows]]) -> TakenRows:
    """Put the shards' rows into one batch, each at its place."""
    size = sum(len(places) for places, _ in parts)

    def column(name: str) -> Any:
        if (like := getattr(parts[0][1], name)) is None:
            return None
        whole = np.empty((size, *like.shape[1:]), like.dtype)
        for places, part in parts:
            whole[places] = getattr(part, name)
        return whole

    return replace(parts[0][1], **{name: column(name) for name in vars(parts[0][1])})


TRANSITION_SHARDING = Sharding(TransitionStore, ShardedTransitionTable, TransitionReader)
