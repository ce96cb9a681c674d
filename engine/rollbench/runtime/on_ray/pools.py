"""Keeps each role's worker processes alive from one run to the next, since starting is slow."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rollbench.core.errors import BadInput, RunFailed
from rollbench.runtime.on_ray.beats import silence_allowed
from rollbench.runtime.on_ray.placement import Placement, WorkerHandle
from rollbench.runtime.roles import ACTORS, REPLAY, Role
from rollbench.runtime.stalls import Stalled


class Pools:
    """Holds a list of workers for each role. Those that a job does not need sit idle."""

    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        self._workers: defaultdict[Role, list[WorkerHandle]] = defaultdict(list)
        self._processes = 0  # the most that a run may have; the replay has threads for so many

    def __getitem__(self, role: Role) -> list[WorkerHandle]:
        return self._workers[role]

    def fill(self, counts: Mapping[Role, int]) -> None:
        """Start workers until each role has at least its count, and wait until they are all up."""
        spread = sum(count for role, count in counts.items() if role.placement == "spread")
        with self.ending_on_failure(*counts, *self._workers):
            self.placement.wait_for_learners_node(spread)
            if (processes := sum(counts.values())) > self._processes:
                self._processes = processes
                self._end([REPLAY])
            # The roles beside the learner go first, because they take longest to import. The
            # actors go last, so that they fill no host that could have had a shard.
            in_order = sorted(counts, key=lambda role: (role.placement == "spread", role is ACTORS))
            for role in in_order:
                while len(self[role]) < counts[role]:
                    self[role].append(self.placement.start(role, self._processes))
            self.placement.wait(self._all(), spread)

    def pin(self, role: Role, nodes: Sequence[str]) -> None:
        """Make a role's first workers be on these nodes, in order, and wait until they are up."""
        others, pinned = self[role], []
        for node in nodes:
            if worker := next((each for each in others if each.node == node), None):
                others.remove(worker)
            pinned.append(worker or self.placement.start(role, self._processes, node))
        self._workers[role] = pinned + others
        with self.ending_on_failure(role):
            self.placement.wait(pinned)

    def replace(self, role: Role, slot: int) -> WorkerHandle:
        """Start a worker in the place of one that was ended, without waiting for it.

        If that one never came up, its node may have been cut off, so that node is not asked again.
        """
        lost = self[role][slot].identity
        node = lost.node if lost else None
        self[role][slot] = self.placement.start(role, self._processes, node)
        return self[role][slot]

    def drop_unresponsive(self, step_timeout: float) -> None:
        """End the workers that died or stalled while they were idle."""
        workers, waiter = self._all(), self.placement.waiter
        pings = waiter.ask(lambda: [worker.handle.host.remote().future() for worker in workers])
        deadline = waiter.now + silence_allowed(step_timeout)
        while waiting := [ping for ping in pings if not ping.done()]:
            if not waiter.wait(waiting, deadline - waiter.now):
                break
        lost = [
            worker
            for worker, ping in zip(workers, pings, strict=True)
            if not ping.done() or ping.exception()
        ]
        self.placement.end(lost)
        for pool in self._workers.values():
            pool[:] = [worker for worker in pool if worker not in lost]

    @contextmanager
    def ending_on_failure(self, *roles: Role) -> Iterator[None]:
        """End these roles' workers if the block fails, since they may still be running its work."""
        try:
            yield
        except Stalled:  # a stalled run did reach its end
            raise
        except (BadInput, RunFailed):
            self._end(roles)  # raises `RayFailed` if that was the cause
            raise

    def _all(self) -> list[WorkerHandle]:
        return [worker for pool in self._workers.values() for worker in pool]

    def _end(self, roles: Iterable[Role]) -> None:
        self.placement.end([worker for role in roles for worker in self._workers.pop(role, [])])
