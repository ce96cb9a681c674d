"""The replay's replies, and how a caller accounts for the time that it waited for one."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import ray

from rollbench.core.timers import PhaseTimer
from rollbench.core.weights import Weights

_INLINE_BYTES = 100 * 1024  # Ray's own limit, above which each copy would be an object anyway

Value = TypeVar("Value")


@dataclass(frozen=True)
class Parcel:
    """One version of the weights: small ones inline, large ones once in the object store."""

    version: int
    content: Any

    @classmethod
    def wrap(cls, weights: Weights) -> "Parcel":
        flat = weights.flat
        return cls(weights.version, flat if flat.nbytes < _INLINE_BYTES else ray.put(flat))

    def open(self) -> Weights:
        stored = isinstance(self.content, ray.ObjectRef)
        return Weights(self.version, ray.get(self.content) if stored else self.content)


@dataclass(frozen=True)
class Grant:
    """Room for one rollout, with weights if there are newer ones than the actor had."""

    parcel: Parcel | None


@dataclass(frozen=True)
class Reply(Generic[Value]):
    value: Value | None  # None once the run is closed
    held: float  # seconds for which the limiter, or a lack of samples, held the request


def await_reply(pending: Any, timer: PhaseTimer) -> tuple[Any, float]:
    """The value, and the seconds blocked. Any wait beyond what was held is transport."""
    timer.lap("transport")
    reply: Reply[Any] = ray.get(pending)
    blocked = min(timer.lap("transport"), reply.held)
    timer.move(blocked, "transport", "blocked")
    return reply.value, blocked
