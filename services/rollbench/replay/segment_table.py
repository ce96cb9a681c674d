"""PPO's table: rollouts drawn oldest first, within a bound on policy lag."""

import heapq
from collections import deque
from dataclasses import dataclass
from itertools import count

import numpy as np

from rollbench.core.batches import SegmentBatch
from rollbench.core.ledger import Ledger
from rollbench.core.messages import BatchStats
from rollbench.core.rollout import Ints, Rollout
from rollbench.core.spaces import Floats
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.reuse import ReusePool


def fresh_rows(batch_size: int, max_uses: int) -> int:
    """The rows of a batch that are in their first use.

    The share is fixed, so that every actor count solves the same learning problem. It makes the
    mean number of uses (1 + max_uses) ÷ 2, which leaves priority a real choice among segments.
    """
    return -(-2 * batch_size // (1 + max_uses))


def outstanding_limit(batch_size: int, max_uses: int, max_lag: int) -> int:
    """How many samples may be under way, queued or in training at once."""
    # Reuse needs rows to arrive younger than the bound.
    kept_for_reuse = min(max_uses - 1, max_lag // 2)
    return (max_lag + 1 - kept_for_reuse) * fresh_rows(batch_size, max_uses)


@dataclass(frozen=True)
class SegmentTableSettings:
    batch_size: int
    rollout_size: int  # the most samples in one rollout
    max_lag: int
    max_uses: int
    prioritization: Prioritization

    def build(self, rng: np.random.Generator) -> "SegmentTable":
        return SegmentTable(self, rng)


class SegmentTable:
    def __init__(self, settings: SegmentTableSettings, rng: np.random.Generator) -> None:
        self._settings = settings
        self._limit = outstanding_limit(settings.batch_size, settings.max_uses, settings.max_lag)
        self._most_reused = settings.batch_size - fresh_rows(settings.batch_size, settings.max_uses)
        self._pool = ReusePool(settings.max_uses, settings.prioritization, rng)
        self._queue: list[tuple[int, int, Rollout]] = []  # a heap of (version, arrival, rollout)
        self._arrivals = count()
        self._queued = self._reserved = self._dropped = 0
        self._version = 0  # that will train on the next batch
        self._unsettled: deque[tuple[int, Ints, Ints]] = deque()  # fresh rows, keys, lengths

    def reserve(self) -> bool:
        coming = self._reserved * self._settings.rollout_size + self._queued
        training = sum(fresh for fresh, _, _ in self._unsettled)
        fits = coming + training + self._settings.rollout_size <= self._limit
        # Surplus rows can leave too little for a batch, yet no room for a rollout.
        stuck = not training and coming < self._fresh_needed()
        self._reserved += fits or stuck
        return fits or stuck

    def wanted(self) -> int | None:
        if self._settings.max_lag:  # a surplus is carried over
            return None
        others = (self._reserved - 1) * self._settings.rollout_size
        return self._fresh_needed() - self._queued - others

    def release(self, reservations: int) -> None:
        self._reserved -= reservations

    def insert(self, rollout: Rollout, version: int) -> None:
        self._reserved -= 1
        if len(rollout):
            heapq.heappush(self._queue, (version, next(self._arrivals), Rollout.join([rollout])))
            self._queued += len(rollout)
            self._drop_stale()

    def draw(self) -> tuple[SegmentBatch, BatchStats] | None:
        size, fresh = self._settings.batch_size, self._fresh_needed()
        if self._queued < fresh:
            return None
        parts = self._take(fresh)
        lags = [self._version - version for version, _ in parts]
        lag_sum = sum(lag * len(part) for lag, (_, part) in zip(lags, parts, strict=True))

        rollouts, weights = [part for _, part in parts], np.ones(size, np.float32)
        keys = np.empty(0, np.int64)
        if fresh < size:
            reused, keys, weights[fresh:] = self._pool.draw(size - fresh)
            rollouts.append(reused)
        rollout = Rollout.join(rollouts)
        if self._most_reused:
            keys = np.concatenate([self._pool.add(parts), keys])
        self._unsettled.append((fresh, keys, rollout.segment_lengths()))

        self._version += 1
        self._drop_stale()
        self._pool.retire(self._version - self._settings.max_lag)
        stats = BatchStats(fresh, size, fresh, fresh, lag_sum, max(lags), self._queued)
        return SegmentBatch(rollout, weights), stats

    def settle(self, errors: Floats) -> None:
        _, keys, lengths = self._unsettled.popleft()
        if len(keys):
            self._pool.update(keys, np.add.reduceat(errors, lengths.cumsum() - lengths) / lengths)

    def fill(self) -> float:
        return self._queued / self._limit

    def ledger(self) -> Ledger:
        pending = sum(len(rollout) for _, _, rollout in self._queue)
        return Ledger(dropped=self._dropped, pending=pending)

    def _fresh_needed(self) -> int:
        return self._settings.batch_size - min(self._most_reused, self._pool.rows)

    def _take(self, rows: int) -> list[tuple[int, Rollout]]:
        self._queued -= rows
        parts = []
        while rows:
            version, arrival, rollout = heapq.heappop(self._queue)
            if len(rollout) > rows:
                rollout, surplus = rollout.split(rows)
                heapq.heappush(self._queue, (version, arrival, surplus))
            parts.append((version, rollout))
            rows -= len(rollout)
        return parts

    def _drop_stale(self) -> None:
        while self._queue and self._version - self._queue[0][0] > self._settings.max_lag:
            rows = len(heapq.heappop(self._queue)[2])
            self._queued -= rows
            self._dropped += rows
