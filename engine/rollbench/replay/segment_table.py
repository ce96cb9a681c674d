"""The on-policy replay table: a queue of rollouts, drawn oldest first, with bounded policy lag."""

import heapq
import math
from collections import deque
from collections.abc import Mapping
from itertools import count

import numpy as np

from rollbench.core.data.batches import SegmentBatch
from rollbench.core.data.messages import BatchStats
from rollbench.core.data.rollout import Allocate, Ints, Rollout
from rollbench.core.data.spaces import Array, Floats, Spaces
from rollbench.core.errors import BadInput, PastLagBound
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.options.learning import OnPolicyOptions
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.reuse import ReusePool
from rollbench.replay.table import TableShape


def refuse_saved_replay() -> None:
    raise BadInput(
        "the checkpoint contains a replay buffer, which this on-policy algorithm cannot use. "
        "Resume with the off-policy algorithm that saved it."
    )


class SegmentTable:
    """The `Table` for on-policy algorithms. It drops rollouts that exceed --max-policy-lag."""

    def __init__(
        self,
        options: OnPolicyOptions,
        shape: TableShape,
        rng: np.random.Generator,
        allocate: Allocate = np.empty,
    ) -> None:
        self._options, self._allocate = options, allocate
        self._rollout_size = shape.envs * shape.rollout_length
        self._limit = options.demand.outstanding_limit
        self._most_reused = options.batch_size - options.fresh_rows
        self._pool = ReusePool(options.max_uses, Prioritization.of(options, shape.resumed_at), rng)
        self._queue: list[tuple[int, int, Rollout]] = []  # a heap of (version, arrival, rollout)
        self._arrivals = count()
        self._queued = self._reserved = self._dropped = 0
        self._version = 0  # the version of the weights that will train on the next batch
        # For each batch in training: its number of fresh rows, and its segments' keys and lengths.
        self._unsettled: deque[tuple[int, Ints, Ints]] = deque()

    @staticmethod
    def check(options: OnPolicyOptions, shape: TableShape, memory_limit: int) -> None:
        def limit(batch: int) -> float:
            return options.model_copy(update={"batch_size": batch}).demand.outstanding_limit

        envs, lag, batch = shape.actors * shape.envs, options.max_policy_lag, options.batch_size
        if (round_size := envs * shape.rollout_length) <= limit(batch):
            return
        # A lag bound of 0 allows no surplus rows, so the batch must be a multiple of the env count.
        step = math.lcm(options.batch_multiple, 1 if lag else envs)
        larger = step * max(1, batch // step)
        while limit(larger) < round_size:
            larger += step * max(1, larger // step // 64)
        raise PastLagBound(
            f"{shape.actors} actors × {shape.envs} envs or agents × {shape.rollout_length} steps "
            f"is {round_size:,} samples in one round of rollouts, but --max-policy-lag {lag} with "
            f"--batch-size {batch} allows only {limit(batch):,} samples to be collected ahead of "
            f"training. --batch-size {larger} would work."
        )

    @staticmethod
    def sample_bytes(spaces: Spaces) -> int:
        return spaces.observations.nbytes + 4 * (spaces.actions.size + 2)

    def reserve(self) -> bool:
        coming = self._reserved * self._rollout_size + self._queued
        training = sum(fresh for fresh, _, _ in self._unsettled)
        fits = coming + training + self._rollout_size <= self._limit
        # Leftover rows may be too few for a batch, yet leave no room for another rollout. Exceed
        # the limit in that case, or the run would deadlock.
        stuck = not training and coming < self._fresh_needed()
        self._reserved += fits or stuck
        return fits or stuck

    def wanted(self) -> int | None:
        if self._options.max_policy_lag:  # surplus rows are carried over to the next batch
            return None
        others = (self._reserved - 1) * self._rollout_size
        return self._fresh_needed() - self._queued - others

    def release(self, reservations: int) -> None:
        self._reserved -= reservations

    def insert(self, rollout: Rollout, version: int, reserved: bool = True) -> None:
        self._reserved -= reserved
        if len(rollout):
            heapq.heappush(self._queue, (version, next(self._arrivals), rollout))
            self._queued += len(rollout)
            self._drop_stale()

    def draw(self) -> tuple[SegmentBatch, BatchStats] | None:
        size, needed = self._options.batch_size, self._fresh_needed()
        if self._queued < needed:
            return None
        parts = self._take(needed)
        sums, lags = zip(*(part.lags(self._version, v) for v, part in parts), strict=True)

        rollouts, weights = [part for _, part in parts], np.ones(size, np.float32)
        keys, fresh = np.empty(0, np.int64), sum(map(len, rollouts))
        if needed < size:
            reused, keys, weights[fresh : fresh + size - needed] = self._pool.draw(size - needed)
            rollouts.append(reused)
        rollout = Rollout.join(rollouts, self._allocate)
        if self._most_reused:
            keys = np.concatenate([self._pool.add(parts), keys])
        self._unsettled.append((fresh, keys, rollout.segment_lengths()))
        # If whole sequences do not fill the batch, repeat its first rows.
        while (short := size - len(rollout)) > 0:
            again = rollout.split(short)[0] if short < len(rollout) else rollout
            rollout = Rollout.join([rollout, again])

        self._version += 1
        self._drop_stale()
        self._pool.retire(self._version - self._options.max_policy_lag)
        stats = BatchStats(fresh, size, fresh, fresh, sum(sums), max(lags), self._queued)
        return SegmentBatch(rollout, weights), stats

    def settle(self, errors: Floats) -> None:
        _, keys, lengths = self._unsettled.popleft()
        if len(keys):
            sums = np.add.reduceat(errors[: lengths.sum()], lengths.cumsum() - lengths)
            self._pool.update(keys, sums / lengths)

    def state(self) -> None:
        """Save nothing, because on-policy samples would be too stale for a resumed run to use."""

    def restore(self, state: Mapping[str, Array]) -> None:
        refuse_saved_replay()

    def fill(self) -> float:
        return self._queued / self._limit

    def ledger(self) -> Ledger:
        pending = sum(len(rollout) for _, _, rollout in self._queue)
        return Ledger(dropped=self._dropped, pending=pending)

    def _fresh_needed(self) -> int:
        return self._options.batch_size - min(self._most_reused, self._pool.rows)

    def _take(self, rows: int) -> list[tuple[int, Rollout]]:
        """Remove `rows` rows from the queue, oldest first, as (weights version, rollout) pairs.

        Fewer rows are taken if that number would split a recurrent policy's sequence.
        """
        parts = []
        while rows:
            version, arrival, rollout = heapq.heappop(self._queue)
            rows -= (taken := min(rows, len(rollout)))
            if taken < len(rollout):
                surplus = rollout
                if taken := rollout.whole_sequences(taken):
                    rollout, surplus = rollout.split(taken)
                heapq.heappush(self._queue, (version, arrival, surplus))
            parts += [(version, rollout)] * bool(taken)
            self._queued -= taken
        return parts

    def _drop_stale(self) -> None:
        while self._queue and self._version - self._queue[0][0] > self._options.max_policy_lag:
            rows = len(heapq.heappop(self._queue)[2])
            self._queued -= rows
            self._dropped += rows
