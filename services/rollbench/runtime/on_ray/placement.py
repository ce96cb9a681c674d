"""Starts worker processes where they belong, and knows when a cluster has no room for them."""

import time
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from rollbench.core.errors import NoRoom, ProcessDied
from rollbench.runtime.on_ray.process import Variables

START_SECONDS = 180.0
"""How long a process that has a place may take to start."""

_RELEASE_SECONDS = 5.0


@dataclass(frozen=True)
class RoleActor:
    handle: Any
    started: Any  # resolves once the process is up


class Placement:
    """Our own Ray reserves no CPUs, so a sweep may run more actors than cores, and is labelled.

    A cluster is shared and may grow, so there each actor reserves one CPU. The learner, the replay
    and the baseline share a placement group of one CPU, and one GPU if they use it. That keeps them
    on one node, which an autoscaler can start if there is none yet.
    """

    def __init__(self, variables: Variables, device: str, cluster_wait: float | None) -> None:
        self.patience = cluster_wait or 0.0
        self._variables = variables
        self._cpus = int(cluster_wait is not None)
        self._taken = self._cpus and _cpus_in_use()
        self._gpus = int(device == "cuda" or (device == "auto" and bool(_nodes_with(gpus=1))))
        self._group = _learners_group(self._gpus) if self._cpus else None
        self._handles: list[Any] = []

    def actor(self, role: type) -> RoleActor:
        return self._spawn(role, num_cpus=self._cpus, scheduling_strategy="SPREAD")

    def beside_learner(self, role: type, gpu: bool = False, **options: Any) -> RoleActor:
        if self._group:
            options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(self._group)
        # The learner and the baseline never run at once, so they share a GPU.
        return self._spawn(role, num_cpus=0, num_gpus=self._gpus / 2 if gpu else 0, **options)

    def check_room(self, actors: int) -> None:
        if self._cpus and (total := _cpus()) - self._taken < actors + 1:
            raise NoRoom(
                f"{actors} actors and the learner need {actors + 1} CPUs, but the cluster has "
                f"{total:g}, of which other jobs hold {self._taken:g}. Use fewer actors, or raise "
                "--cluster-wait if the cluster is still growing."
            )

    def wait_for_learners_node(self, actors: int) -> None:
        """Comes before starting actors, one of which might take that node's last CPU."""
        began = time.monotonic()
        while self._group and not self._group.wait(1):
            waited = time.monotonic() - began
            if waited > self.patience:
                if self._gpus and not _nodes_with(self._gpus):
                    raise NoRoom(
                        "the learner needs a node with a GPU and a CPU, and the cluster has none. "
                        "Use --device cpu, or raise --cluster-wait if the cluster is still growing."
                    )
                self.check_room(actors)
            if waited > self.patience + START_SECONDS:
                raise NoRoom(f"other jobs have held the learner's CPU or GPU for {waited:.0f} s")

    def wait(self, workers: list[RoleActor], actors: int = 0) -> None:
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

    def release(self) -> None:
        """Give a cluster back all that we hold. The caller's script may go on using it."""
        if self._group is None:
            return
        for handle in self._handles:
            ray.kill(handle)
        ray.util.remove_placement_group(self._group)
        # Ray's count lags, and the next sweep would take our CPUs for another job's.
        deadline = time.monotonic() + _RELEASE_SECONDS
        while _cpus_in_use() > self._taken and time.monotonic() < deadline:
            time.sleep(0.05)

    def _spawn(self, role: type, **options: Any) -> RoleActor:
        handle: Any = ray.remote(role).options(**options).remote()
        self._handles.append(handle)
        return RoleActor(handle, handle.set_up.remote(self._variables))


def _learners_group(gpus: int) -> PlacementGroup:
    """On the driver's node if that has what the learner needs, and otherwise on any."""
    here = ray.get_runtime_context().get_node_id()
    labels = {"ray.io/node-id": here} if here in _nodes_with(gpus) else {}
    group: PlacementGroup = ray.util.placement_group(
        [{"CPU": 1, "GPU": gpus}], bundle_label_selector=[labels]
    )
    return group


def _nodes_with(gpus: int) -> list[str]:
    """The ids of the live nodes that have a CPU and this many GPUs."""
    nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    return [
        node for node, has in nodes.items() if has.get("CPU", 0) >= 1 and has.get("GPU", 0) >= gpus
    ]


def _cpus() -> float:
    return float(ray.cluster_resources().get("CPU", 0))


def _cpus_in_use() -> float:
    return _cpus() - float(ray.available_resources().get("CPU", 0))
