"""The off-policy replay table: a prioritized buffer with a samples-per-insert rate limiter."""

from collections import deque
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from rollbench.core.data.batches import TransitionBatch
from rollbench.core.data.messages import BatchStats
from rollbench.core.data.rollout import Allocate, Ints, Rollout
from rollbench.core.data.spaces import Array, Floats, Spaces
from rollbench.core.errors import BadInput
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.options.learning import OffPolicyOptions
from rollbench.replay.limiter import SamplesPerInsert
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.table import TableShape
from rollbench.replay.transitions import TransitionRing, transition_bytes

_SHARE_OF_MEMORY = 0.75


class _Store(Protocol):
    """Where admitted rollouts go: a `TransitionRing`, or a record of what the shards hold."""

    inserted: int

    @property
    def fill(self) -> float: ...

    def insert(self, rollout: Rollout) -> None: ...

    def draw(self, steps: int, size: int) -> tuple[Ints, TransitionBatch]: ...

    def update(self, keys: Ints, errors: Floats) -> None: ...

    def state(self) -> dict[str, Array] | None: ...

    def restore(self, state: Mapping[str, Array]) -> None: ...


class TransitionTable:
    """The `Table` for off-policy algorithms.

    Rollouts wait in a queue until the limiter admits them.
    """

    def __init__(
        self,
        options: OffPolicyOptions,
        shape: TableShape,
        rng: np.random.Generator,
        allocate: Allocate = np.empty,
    ) -> None:
        self._options = options
        self._request = options.demand.rows_per_update
        self._store = self._build_store(shape, rng, allocate)
        self._limiter = SamplesPerInsert(options.samples_per_insert, self._request, options.prefill)
        self._most_rollouts = 2 * shape.actors  # counts those being collected and those queued
        self._reserved = 0
        self._waiting: deque[tuple[Rollout, int]] = deque()
        self._unsettled: deque[Ints] = deque()
        self._version = 0
        self._used = self._lag_sum = self._lag_max = 0  # totals since the last draw

    @staticmethod
    def check(options: OffPolicyOptions, shape: TableShape, memory_limit: int) -> None:
        if shape.rollout_length < options.n_step:
            raise BadInput(
                f"--n-step {options.n_step} needs a --rollout-length of at least {options.n_step} "
                f"(got {shape.rollout_length}), because an n-step return cannot span two rollouts"
            )
        row = transition_bytes(shape.spaces) + 10  # 10 bytes for the row's share of the sum tree
        capacity, fits = options.replay_capacity, int(_SHARE_OF_MEMORY * memory_limit / row)
        if capacity > fits:
            raise BadInput(
                f"{capacity:,} transitions of {row:,} bytes need {capacity * row / 2**30:.1f} GiB, "
                f"but the replay buffer may use only {_SHARE_OF_MEMORY:.0%} of the "
                f"{memory_limit / 2**30:.1f} GiB of memory. --replay-capacity {fits} would fit. On "
                "a cluster, --replay-shards spreads the buffer over several hosts."
            )

    @staticmethod
    def sample_bytes(spaces: Spaces) -> int:
        return transition_bytes(spaces)

    def reserve(self) -> bool:
        room = self._reserved + len(self._waiting) < self._most_rollouts
        self._reserved += room
        return room

    def wanted(self) -> int | None:
        return None

    def release(self, reservations: int) -> None:
        self._reserved -= reservations

    def insert(self, rollout: Rollout, version: int, reserved: bool = True) -> None:
        self._reserved -= reserved
        if not len(rollout):  # the rollout held only filler steps
            return
        # The queue is empty whenever the limiter allows inserts, so rollouts stay in arrival order.
        if self._limiter.may_insert:
            self._admit(rollout, version)
        else:
            self._waiting.append((rollout, version))

    def draw(self) -> tuple[TransitionBatch, BatchStats] | None:
        if not self._limiter.may_draw:
            return None
        keys, batch = self._store.draw(self._options.steps_per_update, self._options.batch_size)
        self._unsettled.append(keys)
        self._limiter.drew()
        ratio = self._options.samples_per_insert
        stats = BatchStats(
            trained=self._request / ratio,
            rows=self._request,
            first_uses=0,
            used=self._used,
            lag_sum=self._lag_sum,
            lag_max=self._lag_max,
            backlog=self._limiter.credit / ratio,
        )
        self._used = self._lag_sum = self._lag_max = 0
        while self._waiting and self._limiter.may_insert:
            self._admit(*self._waiting.popleft())
        return batch, stats

    def settle(self, errors: Floats) -> None:
        self._store.update(self._unsettled.popleft(), errors)
        self._version += 1

    def state(self) -> dict[str, Array] | None:
        return self._store.state()

    def restore(self, state: Mapping[str, Array]) -> None:
        self._store.restore(state)

    def fill(self) -> float:
        return self._store.fill

    def ledger(self) -> Ledger:
        pending = sum(len(rollout) for rollout, _ in self._waiting)
        return Ledger(used=self._store.inserted, pending=pending)

    def _build_store(
        self, shape: TableShape, rng: np.random.Generator, allocate: Allocate
    ) -> _Store:
        options = self._options
        return TransitionRing(
            shape.spaces,
            options.replay_capacity,
            Prioritization.of(options, shape.resumed_at),
            rng,
            options.gamma,
            options.n_step,
            allocate,
        )

    def _admit(self, rollout: Rollout, version: int) -> None:
        self._store.insert(rollout)
        self._limiter.inserted(len(rollout))
        lag_sum, lag = rollout.lags(self._version, version)
        self._used += len(rollout)
        self._lag_sum += lag_sum
        self._lag_max = max(self._lag_max, lag)
