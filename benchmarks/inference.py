"""Compares central inference with inference in the actors, on CPUs alone.

Each workload is measured in both modes, in alternating windows on one Ray. `SharedDevice` only
sleeps as an accelerator would, so its figures show the batching and say nothing about a real GPU.
The round trip is timed between two processes with a network that computes nothing, one request
after another, so that no wake-up is shared between requests.
"""

import multiprocessing
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import rig
from benchmarks.large_networks import CALL_SECONDS, ROW_SECONDS
from benchmarks.page import against, ratios, spread, table
from benchmarks.workloads import Options
from rollbench.actors.inference.batching import CallCost
from rollbench.actors.inference.buffers import ServerAddress
from rollbench.actors.inference.client import InferenceClient
from rollbench.actors.inference.server import InferenceServer
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.core.models.policy import PolicySpec
from rollbench.results.figures import figure

ROUNDS, SECONDS, WAIT_MS, TRIPS = 3, 3.0, 5, 20_000
_HERE = Path(__file__).resolve().parent
_WAITING: Options = {"env": "Synthetic-v0", "env_kwargs": {"wait_ms": WAIT_MS}, "envs_per_actor": 1}
_SMALL_UPDATES: Options = {"batch_size": 256, "epochs": 1}


def _waiting(actors: int, network: str | None, **more: object) -> Options:
    named = {"network": f"{_HERE}/large_networks.py:{network}"} if network else {}
    return _WAITING | {"actors": actors} | named | more


WORKLOADS: dict[str, Options] = {
    "64×64, 16 waiting actors": _waiting(16, None),
    "512×3, 16 waiting actors": _waiting(16, "medium"),
    "1024×4, 16 waiting actors": _waiting(16, "wide"),
    "Nature CNN, 4 actors × 2": {"env": f"{_HERE}/peers/pixels.py:Pixels", "actors": 4}
    | {"envs_per_actor": 2, **_SMALL_UPDATES},
    "tower, 2 actors × 16": {"env": f"{_HERE}/board.py:Board", "network": f"{_HERE}/tower.py:tower"}
    | {"actors": 2, "envs_per_actor": 16, **_SMALL_UPDATES},
    "imitated GPU, 8 waiting actors": _waiting(8, "SharedDevice", batch_size=256),
}


def inference() -> str:
    rows, rates = [], {}
    with rig.started(16) as runtime:
        for name, options in WORKLOADS.items():
            *jobs, auto = (
                rig.job_for(options | {"inference": mode, "device": "cpu"})
                for mode in ("actor", "central", "auto")
            )
            rates[name] = own, central = [], []
            for index in range(ROUNDS):
                for job, values in list(zip(jobs, rates[name], strict=True))[:: (-1) ** index]:
                    values.append(rig.measure(runtime, job, SECONDS).samples_per_second)
            gain = median(ratios(central, own))
            share = min(1, gain if auto.sizing.inference == "central" else 1 / gain)
            choice = f"{auto.sizing.inference}{'' if share >= 0.9 else ', **missed**'}"
            medians = (figure(median(each)) for each in (own, central))
            rows.append((name, *medians, spread(ratios(central, own)), choice))
            print(*rows[-1], sep=" | ", flush=True)
    own, central = rates["1024×4, 16 waiting actors"]
    one_batch = 8 / (WAIT_MS / 1000 + CALL_SECONDS + 8 * ROW_SECONDS)
    shares = [rate / one_batch for rate in rates["imitated GPU, 8 waiting actors"][1]]
    spec = rig.job_for(_waiting(2, None)).collector.policy
    trips = [1e6 * _round_trip_cpu(spec) for _ in range(ROUNDS)]
    return (
        table(["workload", "in actors", "central", "central ÷ actors", "`auto` chose"], rows)
        + f"\n\nThe 1024×4 network's target is {against(ratios(central, own), 1.4)}. The imitated "
        f"GPU reaches {spread(shares)} of what one batch for all actors allows. Target "
        f"{against(shares, 0.7)}. A round trip costs {spread(trips)} µs of CPU time. Target at "
        f"most 60: {'met' if median(trips) <= 60 else '**missed**'}."
    )


class _Idle:
    """A network that computes nothing."""

    def __init__(self, spec: PolicySpec) -> None:
        self.version, self.log_std = 0, np.zeros(spec.log_stds, np.float32)
        self._outputs = np.zeros((1, spec.outputs), np.float32)

    def __call__(self, observations: np.ndarray, states: None) -> tuple[np.ndarray, None]:
        return self._outputs, None


def _round_trip_cpu(spec: PolicySpec) -> float:
    """Return the CPU seconds that one request costs the actor and the server together."""
    context = multiprocessing.get_context("spawn")
    actors_cpu = context.Value("d")
    server = InferenceServer(_Idle(spec), CallCost(0, 0), Weights, _Idle, PhaseTimer())
    with closing(server):
        (actor := context.Process(target=_request, args=(server.name, spec, actors_cpu))).start()
        began = time.thread_time()
        while server.usage().samples < TRIPS and actor.is_alive():
            for _ in range(100):
                server.serve(0.01)
        servers_cpu = time.thread_time() - began
        actor.join()
    return (servers_cpu + actors_cpu.value) / TRIPS


def _request(socket: str, spec: PolicySpec, cpu: "multiprocessing.Value") -> None:
    network = InferenceClient("here", lambda: ServerAddress("here", socket), 60)(spec, 1)
    space = spec.spaces.observations
    observations, began = np.zeros((1, *space.shape), space.dtype), time.thread_time()
    for _ in range(TRIPS):
        network(observations, None)
    cpu.value = time.thread_time() - began
