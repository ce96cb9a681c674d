"""Defines the messages between workers, serialises them, and times the wait for a reply."""

import pickle
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
import ray

from rollbench.core.data.weights import Weights
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Laps, PhaseTimer
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime.resources import private_memory

MESSAGE_BYTES = 2**20
"""Up to about this size, copying a value into a call costs less than the object store does."""

_SMALL_BYTES = 100 * 1024  # smaller weights are copied to each actor, however many there are

Value = TypeVar("Value")


class _Large(Exception):
    pass


def pack(value: object) -> object:
    """Pickle a message before Ray sees it, since Ray sends plain bytes a third faster.

    A message with a large array is returned as it is, because Ray can share that without a copy.
    `value` must hold no `ObjectRef`.
    """

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes > MESSAGE_BYTES:
            raise _Large
        return True

    try:
        return pickle.dumps(value, 5, buffer_callback=in_band)
    except _Large:
        return value


def unpack(packed: object) -> Any:
    return pickle.loads(packed) if isinstance(packed, bytes) else packed


@dataclass(frozen=True)
class WeightsRef:
    """One version of the weights, held inline if they are small, or else in Ray's object store."""

    version: int
    content: Any

    @classmethod
    def wrap(cls, weights: Weights, actors: int) -> "WeightsRef":
        flat = weights.flat
        inline = flat.nbytes < max(_SMALL_BYTES, MESSAGE_BYTES / actors)
        return cls(weights.version, flat if inline else ray.put(flat))

    @property
    def stored(self) -> bool:
        return isinstance(self.content, ray.ObjectRef)

    def version_only(self) -> "WeightsRef":
        """Leave the weights out, for an actor that only passes their version on to the server."""
        return WeightsRef(self.version, np.empty(0, np.float32))

    def open(self) -> Weights:
        return Weights(self.version, ray.get(self.content) if self.stored else self.content)


@dataclass(frozen=True)
class RolloutPermit:
    """Permission for an actor to collect one rollout, with newer weights if there are any."""

    weights: WeightsRef | None
    wanted: int | None  # see `Table.wanted`


@dataclass(frozen=True)
class FinalReport:
    """What each process of a run returns to the driver when the run ends."""

    memory: int  # the bytes of private memory that it holds
    stalled: float  # the seconds for which it was paused
    laps: Laps | None  # None unless the job is traced
    result: Any = None  # anything further that its role produces
    ledger: Ledger = field(default_factory=Ledger)  # the terms that it counts
    env_memory: int | None = None  # the bytes that an actor's tensor simulator needs on its device

    @classmethod
    def of(
        cls, watchdog: Watchdog, timer: PhaseTimer, result: Any = None, ledger: Ledger | None = None
    ) -> "FinalReport":
        return cls(private_memory(), watchdog.stalled, timer.laps(), result, ledger or Ledger())


@dataclass(frozen=True)
class Reply(Generic[Value]):
    value: Value | None  # None once the run is closed
    held: float  # seconds for which the limiter, or a lack of samples, held the request


def await_reply(pending: Any, timer: PhaseTimer) -> tuple[Any, float]:
    """Wait for a reply, and return its value and the seconds that the caller was blocked.

    The time for which the replay delayed its answer, for lack of room or of samples, counts as
    blocked. Any further wait counts as transport.
    """
    timer.lap("transport")
    reply: Reply[Any] = unpack(ray.get(pending))
    blocked = min(timer.lap("transport"), reply.held)
    timer.move(blocked, "transport", "blocked")
    return reply.value, blocked
