"""Measures the latency and bandwidth between the actors' hosts and the replay, with Ray calls."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

import ray

from rollbench.core.metrics.survey import Link
from rollbench.runtime.on_ray.monitor import Monitor
from rollbench.runtime.on_ray.placement import WorkerHandle
from rollbench.runtime.on_ray.protocol import MESSAGE_BYTES
from rollbench.runtime.roles import ACTORS
from rollbench.runtime.stalls import refuse_stalls

_ROUND_TRIPS = 9
_SENDING_SECONDS = 1.0
_PAYLOAD = MESSAGE_BYTES // 4
_IN_FLIGHT = 4


def measure_link(monitor: Monitor, actors: list[WorkerHandle], replay: WorkerHandle) -> Link | None:
    """Measure the slowest round trip to the replay, and the bytes per second that it can receive.

    Only actors on other hosts take part. Returns None if all of them are on the replay's host.
    """
    home, *nodes = (worker.started.result().node for worker in (replay, *actors))
    remote = [number for number, node in enumerate(nodes) if node != home]
    if not remote:
        return None

    def measured(measure: Callable[[Any], float], numbers: list[int]) -> list[float]:
        calls = [monitor.call(ACTORS.member(n), actors[n], "call", measure) for n in numbers]
        values, stalls = zip(*monitor.results(calls), strict=True)
        refuse_stalls({"an actor": max(stalls)}, _SENDING_SECONDS)
        return list(values)

    one_per_node = {nodes[number]: number for number in remote}
    trips = [measured(_round_trip, [number])[0] for number in one_per_node.values()]
    return Link(max(trips), sum(measured(_send, remote)))


def _round_trip(replay: Any) -> float:
    seconds = []
    for _ in range(_ROUND_TRIPS):
        began = time.perf_counter()
        ray.get(replay.discard.remote(b""))
        seconds.append(time.perf_counter() - began)
    return median(seconds)


def _send(replay: Any) -> float:
    """Send payloads to the replay for a second, and return the bytes sent per second."""
    payload, began = bytes(_PAYLOAD), time.perf_counter()
    pending = [replay.discard.remote(payload) for _ in range(_IN_FLIGHT)]
    calls = len(pending)
    while time.perf_counter() - began < _SENDING_SECONDS:
        _, pending = ray.wait(pending)
        pending.append(replay.discard.remote(payload))
        calls += 1
    ray.get(pending)
    return calls * _PAYLOAD / (time.perf_counter() - began)
