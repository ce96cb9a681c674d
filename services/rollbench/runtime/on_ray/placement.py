"""Starts worker processes where they belong, and knows when a cluster has no room for them."""

import time
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rollbench.core.errors import BadInput, NoRoom, ProcessDied
from rollbench.runtime.on_ray.process import Variables

START_SECONDS = 180.0
"""How long a process that has a place may take to start."""


@dataclass(frozen=True)
class Worker:
    handle: Any
    started: Any  # resolves once the process is up


class Placement:
    """Our own Ray reserves no CPUs, so a sweep may run more actors than cores, and is labelled.

    A cluster is shared and may grow, so there each actor reserves one CPU, as does the learner.
    """

    def __init__(self, variables: Variables, device: str, cluster_wait: float | None) -> None:
        self.patience = cluster_wait or 0.0
        self.reserves = cluster_wait is not None
        self._variables = variables
        self._cpus = int(self.reserves)
        self._taken = self._cpus and _cpus() - ray.available_resources().get("CPU", 0)

        here = ray.get_runtime_context().get_node_id()

        def suitability(node: dict[str, Any]) -> tuple[bool, bool, bool]:
            has = node["Resources"].get
            return has("CPU", 0) >= 1, device != "cpu" and has("GPU", 0) > 0, node["NodeID"] == here

        home = max((node for node in ray.nodes() if node["Alive"]), key=suitability)
        self._home = NodeAffinitySchedulingStrategy(home["NodeID"], soft=False)
        # The learner and the baseline never run at once, so they share a GPU.
        self._gpus = 0.5 if suitability(home)[1] else 0
        if device == "cuda" and not self._gpus:
            raise BadInput("--device cuda needs a node with a GPU and a CPU; this Ray has none")

    def actor(self, role: type) -> Worker:
        return self._spawn(role, num_cpus=self._cpus, scheduling_strategy="SPREAD")

    def learner(self, role: type) -> Worker:
        return self.beside_learner(role, gpu=True, num_cpus=self._cpus)

    def beside_learner(self, role: type, gpu: bool = False, **options: Any) -> Worker:
        options = {"num_cpus": 0, "num_gpus": self._gpus if gpu else 0, **options}
        return self._spawn(role, scheduling_strategy=self._home, **options)

    def check_room(self, actors: int) -> None:
        if self._cpus and (total := _cpus()) - self._taken < actors + 1:
            raise NoRoom(
                f"{actors} actors and the learner need {actors + 1} CPUs, but the cluster has "
                f"{total:g}, of which other jobs hold {self._taken:g}. Use fewer actors, or raise "
                "--cluster-wait if the cluster is still growing."
            )

    def wait(self, workers: list[Worker], actors: int = 0) -> None:
        """Until they are all up, so that no start-up competes with a window."""
        pending, began = [worker.started for worker in workers], time.monotonic()
        while pending:
            done, pending = ray.wait(pending, num_returns=len(pending), timeout=0.5)
            ray.get(done)
            waited = time.monotonic() - began
            if pending and waited > self.patience:
                self.check_room(actors)
            if pending and waited > self.patience + START_SECONDS + len(workers):
                raise ProcessDied(
                    f"{len(pending)} of {len(workers)} processes had not started after "
                    f"{waited:.0f} s; other jobs may hold the CPUs or GPU that they need"
                )

    def _spawn(self, role: type, **options: Any) -> Worker:
        handle: Any = ray.remote(role).options(**options).remote()
        return Worker(handle, handle.set_up.remote(self._variables))


def _cpus() -> float:
    return float(ray.cluster_resources().get("CPU", 0))
