"""Defines the messages between workers, serialises them, and times the wait for a reply."""

from dataclasses import dataclass, field
from typing import Any

import ray

from rollbench.core.data.weights import Weights
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Laps, PhaseTimer
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime.calls.caller import PendingCall
from rollbench.runtime.calls.encoding import decode, encode_for_any_host
from rollbench.runtime.resources import private_memory

MESSAGE_BYTES = 2**20
"""Up to about this size, copying a value into a call costs less than the object store does."""

_SMALL_BYTES = 100 * 1024  # smaller weights are copied to each actor, however many there are


def pack(value: object) -> object:
    """Pickle a message before Ray sees it, since Ray sends plain bytes a third faster.

    Large arrays go beside the pickle, because Ray can share those without a copy. `value` must hold
    no `ObjectRef`.
    """
    pickled, beside = encode_for_any_host(value, MESSAGE_BYTES)
    return [pickled, *beside] if beside else pickled


def unpack(packed: object, copy: bool = False) -> Any:
    """Reverse `pack`. Without `copy`, large arrays stay in Ray's object store."""
    if isinstance(packed, bytes):
        return decode(packed)
    if isinstance(packed, list):
        pickled, *beside = packed
        return decode(pickled, [array.copy() for array in beside] if copy else beside)
    return packed


@dataclass(frozen=True)
class StoredWeights:
    """One version of the weights in Ray's object store, which sends them to each node only once."""

    version: int
    reference: Any

    @classmethod
    def of(cls, weights: Weights) -> "StoredWeights":
        return cls(weights.version, ray.put(weights.flat))


def is_worth_storing(weights: Weights, readers: int) -> bool:
    """Return whether the object store costs less than copying these weights to each reader."""
    return weights.flat.nbytes >= max(_SMALL_BYTES, MESSAGE_BYTES / readers)


def opened(weights: Weights | StoredWeights) -> Weights:
    if isinstance(weights, StoredWeights):
        return Weights(weights.version, ray.get(weights.reference))
    return weights


@dataclass(frozen=True)
class RolloutPermit:
    """Permission for an actor to collect one rollout, with newer weights if there are any."""

    weights: Weights | StoredWeights | None
    wanted: int | None  # see `Table.wanted`
    shard: int | None = None  # the shard that should hold the rollout, if the replay has shards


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


def await_reply(pending: PendingCall, timer: PhaseTimer) -> tuple[Any, float]:
    """Wait for a reply, and return its value and the seconds that the caller was blocked.

    The value is None once the run is closed. The time for which the replay delayed its answer, for
    lack of room or of samples, counts as blocked. Any further wait counts as transport.
    """
    timer.lap("transport")
    reply = pending.reply()
    blocked = min(timer.lap("transport"), reply.held)
    timer.move(blocked, "transport", "blocked")
    return reply.value, blocked
