"""Starts worker processes on the right nodes, ends them, and notices when a cluster is full."""

import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from rollbench.core.errors import NoRoom
from rollbench.runtime.interface import RayFailed
from rollbench.runtime.on_ray.process import RoleWorker, Variables
from rollbench.runtime.on_ray.remains import Identity, end_workers
from rollbench.runtime.on_ray.waiting import Waiter
from rollbench.runtime.roles import Role
from rollbench.runtime.stalls import RoleLost

START_SECONDS = 180.0
"""The seconds that a worker may take to start, once Ray has found a node for it."""

_RELEASE_SECONDS = 5.0
_GPU_SECONDS = 5.0  # a GPU that cannot be reserved in this time is taken to be another job's


@dataclass(frozen=True)
class WorkerHandle:
    """The driver's reference to one worker process."""

    handle: Any
    token: str
    started: Future[Identity]  # done once the process is up

    @property
    def identity(self) -> Identity | None:
        started = self.started
        return started.result() if started.done() and not started.exception() else None

    @property
    def node(self) -> str:
        """The id of its Ray node. Read this only once the process is up."""
        return self.started.result(0).node


class Placement:
    """Decides which Ray resources each worker reserves, and so which node it runs on.

    On the Ray that rollbench starts itself, workers reserve no CPUs, so a sweep may run more actors
    than there are cores. A cluster is shared and may grow, so there each actor and each shard
    reserves one CPU. The roles beside the learner share a placement group of one CPU, and one GPU
    if they use it. That keeps them on one node, which an autoscaler can start if there is none yet.
    An inference server on another node works for that node's actors, so it reserves only a GPU, if
    it uses one.
    """

    def __init__(
        self, waiter: Waiter, variables: Variables, device: str, cluster_wait: float | None
    ) -> None:
        self.waiter = waiter
        self.patience = cluster_wait or 0.0
        self._variables = variables
        self._cpus = int(cluster_wait is not None)
        self._taken = self._cpus and waiter.ask(_cpus_in_use)
        self._gpus = int(
            device == "cuda" or (device == "auto" and bool(waiter.ask(_nodes_with, 1)))
        )
        self._group = waiter.ask(_learners_group, self._gpus) if self._cpus else None
        # The GPU that is reserved for each node's inference server, or None if it has none free.
        self._server_gpus: dict[str, PlacementGroup | None] = {}
        self._live: list[WorkerHandle] = []
        self._ended: dict[Identity, float] = {}  # a cluster's ended workers, and when they ended

    def start(self, role: Role, processes: int, node: str | None = None) -> WorkerHandle:
        """Start one worker of a role, for runs of up to so many processes, without waiting.

        A role that is placed beside the actors starts on `node`. If that is None or has left the
        cluster, it starts beside the learner.
        """
        worker: type[RoleWorker] = resolve_name(role.worker)
        options = worker.ray_options(processes)
        if role.placement == "spread":
            return self._spawn(worker, num_cpus=self._cpus, scheduling_strategy="SPREAD", **options)
        if self._group:
            beside_actors = role.placement == "beside_actors" and self._on(node)
            beside_learner = PlacementGroupSchedulingStrategy(self._group)
            options["scheduling_strategy"] = beside_actors or beside_learner
        # The learner, the inference server and the baseline share one GPU.
        gpus = self._gpus / 4 if role.uses_gpu else 0
        return self._spawn(worker, num_cpus=0, num_gpus=gpus, **options)

    def share_servers(self, actors: Sequence[str], learner: str) -> dict[str, frozenset[str]]:
        """Choose the inference servers' nodes, given the nodes of the actors and of the learner.

        Returns the nodes whose actors each server serves. A node has a server of its own, unless
        the run uses GPUs and that node has none free. Its actors then use the learner's node.
        """
        servers: dict[str, frozenset[str]] = {}
        for node in dict.fromkeys(actors):
            if self._gpus and node != learner and node not in self._server_gpus:
                self._server_gpus[node] = self.waiter.ask(_request_gpu, node)
                self._await_gpu(node)
            server = node if not self._gpus or self._server_gpus.get(node) else learner
            servers[server] = servers.get(server, frozenset()) | {node}
        return servers

    def check_room(self, actors: int) -> None:
        if self._cpus and (total := self.waiter.ask(_cpus)) - self._taken < actors + 1:
            raise NoRoom(
                f"the learner and {actors} actors or shards need {actors + 1} CPUs, but the "
                f"cluster has {total:g}, of which other jobs hold {self._taken:g}. Use fewer, or "
                "raise --cluster-wait if the cluster is still growing."
            )

    def wait_for_learners_node(self, actors: int) -> None:
        """Wait until the learner has a node. An actor started sooner might take its last CPU."""
        waiter, began = self.waiter, self.waiter.now
        while self._group and not waiter.ask(self._group.wait, 1):
            waited = waiter.now - began
            if waited > self.patience:
                if self._gpus and not waiter.ask(_nodes_with, self._gpus):
                    raise NoRoom(
                        "the learner needs a node with a GPU and a CPU, and the cluster has none. "
                        "Use --device cpu, or raise --cluster-wait if the cluster is still growing."
                    )
                self.check_room(actors)
            if waited > self.patience + START_SECONDS:
                raise NoRoom(f"other jobs have held the learner's CPU or GPU for {waited:.0f} s")

    def wait(self, workers: list[WorkerHandle], actors: int = 0) -> None:
        """Wait until these workers are all up, so that no start-up takes CPU from a measurement."""
        began = self.waiter.now
        while pending := [each.started for each in workers if not each.started.done()]:
            if self.waiter.wait(pending, 0.5):
                continue
            waited = self.waiter.now - began
            if waited > self.patience:
                self.check_room(actors)
            if waited > self.patience + START_SECONDS + len(workers):
                why = "; other jobs may hold the CPUs or GPU that they need" * self._cpus
                raise RoleLost(
                    f"{len(pending)} of {len(workers)} processes had not started after "
                    f"{waited:.0f} s{why}"
                )
        for worker in workers:
            if error := worker.started.exception():
                raise RoleLost(f"a process died as it started: {error}")

    def end(self, workers: Sequence[WorkerHandle]) -> None:
        """Kill these workers and their child processes, before any new one starts on their host."""
        self._live = [worker for worker in self._live if worker not in workers]
        known = [identity for worker in workers if (identity := worker.identity)]
        if self._group is None:
            end_workers(known)
        else:
            self._ended |= dict.fromkeys(known, self.waiter.now)
            for node in {identity.node for identity in known}:
                self.waiter.ask(_end_on, node, [each for each in known if each.node == node])
        for worker in workers:
            self.waiter.ask(ray.kill, worker.handle)

    def release(self) -> None:
        """Free all of our workers and reservations on a cluster, which others may go on using."""
        if self._group is None:
            return
        waiter = self.waiter
        with suppress(RayFailed):
            for worker in self._live:
                waiter.ask(ray.kill, worker.handle)
            for group in filter(None, [self._group, *self._server_gpus.values()]):
                waiter.ask(ray.util.remove_placement_group, group)
            # Ray's count lags, and the next sweep would take our CPUs for another job's.
            deadline = waiter.now + _RELEASE_SECONDS
            while waiter.ask(_cpus_in_use) > self._taken and waiter.now < deadline:
                waiter.wait([], 0.05)

    def _await_gpu(self, node: str) -> None:
        """Wait briefly for the GPU that was requested on a node, and otherwise do without it."""
        group, waiter = self._server_gpus[node], self.waiter
        deadline = waiter.now + _GPU_SECONDS
        while group and not waiter.ask(group.wait, 1):
            if waiter.now > deadline:
                waiter.ask(ray.util.remove_placement_group, group)
                group = self._server_gpus[node] = None

    def _on(self, node: str | None) -> object:
        """Return the strategy that starts a server on a node, or None if it cannot run there."""
        if node is None or node not in self.waiter.ask(_nodes_with, 0):
            return None
        if not self._gpus:
            # Ray ignores a soft affinity for an actor that reserves no resources.
            return NodeAffinitySchedulingStrategy(node, soft=False)
        group = self._server_gpus.get(node)
        return group and PlacementGroupSchedulingStrategy(group)

    def _spawn(self, worker: type[RoleWorker], **options: Any) -> WorkerHandle:
        since = self.waiter.now - START_SECONDS
        self._ended = {identity: when for identity, when in self._ended.items() if when > since}

        def spawn() -> WorkerHandle:
            remote: Any = ray.remote(worker)
            handle, token = remote.options(**options).remote(), uuid.uuid4().hex
            started = handle.start.remote(self._variables, token, list(self._ended))
            return WorkerHandle(handle, token, started.future())

        self._live.append(self.waiter.ask(spawn))
        return self._live[-1]


def _end_on(node: str, workers: list[Identity]) -> None:
    """Ask a node to kill these workers. Do not wait, since the node itself may have stalled."""
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    ray.remote(end_workers).options(num_cpus=0, scheduling_strategy=there).remote(workers)


def _learners_group(gpus: int) -> PlacementGroup:
    """Reserve the learner's CPU and GPU: on the driver's node if it has them, or else on any."""
    here = ray.get_runtime_context().get_node_id()
    labels = {"ray.io/node-id": here} if here in _nodes_with(gpus) else {}
    group: PlacementGroup = ray.util.placement_group(
        [{"CPU": 1, "GPU": gpus}], bundle_label_selector=[labels]
    )
    return group


def _request_gpu(node: str) -> PlacementGroup | None:
    """Ask for one GPU of a node, without waiting for it. Return None if the node has no GPU."""
    if node not in _nodes_with(1):
        return None
    labels = {"ray.io/node-id": node}
    group: PlacementGroup = ray.util.placement_group([{"GPU": 1}], bundle_label_selector=[labels])
    return group


def _nodes_with(gpus: int) -> list[str]:
    """List the ids of the live nodes that have a CPU and this many GPUs."""
    nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    return [
        node for node, has in nodes.items() if has.get("CPU", 0) >= 1 and has.get("GPU", 0) >= gpus
    ]


def _cpus() -> float:
    return float(ray.cluster_resources().get("CPU", 0))


def _cpus_in_use() -> float:
    return _cpus() - float(ray.available_resources().get("CPU", 0))
