"""How messages to and from the replay travel, and how the wait for a reply is accounted for."""

import pickle
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import ray

from rollbench.core.data.weights import Weights
from rollbench.core.metrics.timers import Laps, PhaseTimer

MESSAGE_BYTES = 2**20
"""Up to about this size, copying a value into a call costs less than the object store does."""

_SMALL_BYTES = 100 * 1024  # cheaper to copy to each actor than to share, however many there are

Value = TypeVar("Value")


class _Large(Exception):
    pass


def pack(value: object) -> object:
    """Ray passes bytes on untouched, and takes a third longer over a call that holds anything else.

    Large arrays are left to Ray, which need not copy them. `value` must hold no `ObjectRef`.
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
    """One version of the weights: small ones inline, large ones once in the object store."""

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

    def open(self) -> Weights:
        return Weights(self.version, ray.get(self.content) if self.stored else self.content)


@dataclass(frozen=True)
class RolloutPermit:
    """Room for one rollout, with weights if there are newer ones than the actor had."""

    weights: WeightsRef | None
    wanted: int | None  # see `Table.wanted`


@dataclass(frozen=True)
class ProcessHealth:
    """Of a role's process, at the end of a run."""

    memory: int  # private bytes
    stalled: float  # seconds
    laps: Laps | None


@dataclass(frozen=True)
class Reply(Generic[Value]):
    value: Value | None  # None once the run is closed
    held: float  # seconds for which the limiter, or a lack of samples, held the request


def await_reply(pending: Any, timer: PhaseTimer) -> tuple[Any, float]:
    """The value, and the seconds blocked. Any wait beyond what was held is transport."""
    timer.lap("transport")
    reply: Reply[Any] = unpack(ray.get(pending))
    blocked = min(timer.lap("transport"), reply.held)
    timer.move(blocked, "transport", "blocked")
    return reply.value, blocked
