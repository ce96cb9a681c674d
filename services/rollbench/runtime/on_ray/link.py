"""Measures the network between the actors' hosts and the replay's, with calls like a run's."""

import time
from statistics import median
from typing import Any

import ray

from rollbench.core.survey import Link
from rollbench.runtime.on_ray.protocol import MESSAGE_BYTES

_ROUND_TRIPS = 9
_SENDING_SECONDS = 1.0
_PAYLOAD = MESSAGE_BYTES // 4
_IN_FLIGHT = 4


def measure_link(actors: list[Any], replay: Any) -> Link | None:
    """The slowest round trip, and what all remote actors can send together. None if none is."""
    home, *hosts = ray.get([each.host.remote() for each in (replay, *actors)])
    remote = [actor for actor, host in zip(actors, hosts, strict=True) if host != home]
    if not remote:
        return None
    one_per_host = {host: actor for actor, host in zip(actors, hosts, strict=True) if host != home}
    trips = [ray.get(each.call.remote(_round_trip, replay)) for each in one_per_host.values()]
    return Link(max(trips), sum(ray.get([each.call.remote(_send, replay) for each in remote])))


def _round_trip(replay: Any) -> float:
    seconds = []
    for _ in range(_ROUND_TRIPS):
        began = time.perf_counter()
        ray.get(replay.discard.remote(b""))
        seconds.append(time.perf_counter() - began)
    return median(seconds)


def _send(replay: Any) -> float:
    """Bytes per second."""
    payload, began = bytes(_PAYLOAD), time.perf_counter()
    pending = [replay.discard.remote(payload) for _ in range(_IN_FLIGHT)]
    calls = len(pending)
    while time.perf_counter() - began < _SENDING_SECONDS:
        _, pending = ray.wait(pending)
        pending.append(replay.discard.remote(payload))
        calls += 1
    ray.get(pending)
    return calls * _PAYLOAD / (time.perf_counter() - began)
