"""SAC's table: prioritized transitions behind the samples-per-insert limiter."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from rollbench.core.batches import TransitionBatch
from rollbench.core.ledger import Ledger
from rollbench.core.messages import BatchStats
from rollbench.core.rollout import Ints, Rollout
from rollbench.core.spaces import Floats, Spaces
from rollbench.replay.limiter import SamplesPerInsert
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.transitions import Transitions


@dataclass(frozen=True)
class TransitionTableSettings:
    spaces: Spaces
    capacity: int
    prefill: int
    samples_per_insert: float
    batch_size: int
    steps_per_update: int
    waiting_rollouts: int  # how many may be under way or waiting for the limiter
    prioritization: Prioritization

    def build(self, rng: np.random.Generator) -> "TransitionTable":
        return TransitionTable(self, rng)


class TransitionTable:
    def __init__(self, settings: TransitionTableSettings, rng: np.random.Generator) -> None:
        self._settings = settings
        self._request = settings.batch_size * settings.steps_per_update
        self._store = Transitions(settings.spaces, settings.capacity, settings.prioritization, rng)
        self._limiter = SamplesPerInsert(
            settings.samples_per_insert, self._request, settings.prefill
        )
        self._reserved = 0
        self._waiting: deque[tuple[Rollout, int]] = deque()
        self._unsettled: deque[Ints] = deque()
        self._version = 0
        self._used = self._lag_sum = self._lag_max = 0  # since the last draw

    def reserve(self) -> bool:
        room = self._reserved + len(self._waiting) < self._settings.waiting_rollouts
        self._reserved += room
        return room

    def wanted(self) -> int | None:
        return None

    def release(self, reservations: int) -> None:
        self._reserved -= reservations

    def insert(self, rollout: Rollout, version: int) -> None:
        self._reserved -= 1
        if not len(rollout):  # nothing but filler steps
            return
        # While the limiter is open nothing waits, so the order of arrival is kept.
        if self._limiter.may_insert:
            self._admit(rollout, version)
        else:
            self._waiting.append((Rollout.join([rollout]), version))

    def draw(self) -> tuple[TransitionBatch, BatchStats] | None:
        if not self._limiter.may_draw:
            return None
        keys, batch = self._store.draw(self._settings.steps_per_update, self._settings.batch_size)
        self._unsettled.append(keys)
        self._limiter.drew()
        ratio = self._settings.samples_per_insert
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

    def fill(self) -> float:
        return min(1.0, self._store.inserted / self._settings.capacity)

    def ledger(self) -> Ledger:
        pending = sum(len(rollout) for rollout, _ in self._waiting)
        return Ledger(used=self._store.inserted, pending=pending)

    def _admit(self, rollout: Rollout, version: int) -> None:
        self._store.insert(rollout)
        self._limiter.inserted(len(rollout))
        lag = self._version - version
        self._used += len(rollout)
        self._lag_sum += lag * len(rollout)
        self._lag_max = max(self._lag_max, lag)
