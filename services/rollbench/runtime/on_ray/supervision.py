"""Watches one run's actors, and replaces those that die, raise or hang."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from rollbench.config.job import Job
from rollbench.core.errors import BadInput, Crashed, RunFailed
from rollbench.core.measurements import Fault
from rollbench.core.watchdog import building_seconds
from rollbench.runtime.interface import Watcher
from rollbench.runtime.on_ray.actor import BEATS_PER_TIMEOUT, CollectorActor
from rollbench.runtime.on_ray.membership import Contact
from rollbench.runtime.on_ray.placement import START_SECONDS, Placement, RoleActor
from rollbench.runtime.on_ray.protocol import unpack

_WATCH_SECONDS = 0.5


def our_error(error: RayError) -> BadInput | RunFailed | None:
    """What our code raised in the worker, without Ray's wrapping."""
    cause = error.cause if isinstance(error, RayTaskError) else None
    return cause if isinstance(cause, BadInput | RunFailed) else None


def prepare_actors(job: Job, pool: list[RoleActor]) -> list[Any]:
    """Have each actor make and reset its envs. Returns the calls, once all have ended."""
    calls = [pool[actor].handle.prepare.remote(job, actor) for actor in range(job.actors)]
    seconds = building_seconds(job.step_timeout, job.collector.envs)
    if ray.wait(calls, num_returns=len(calls), timeout=seconds)[1]:
        raise RunFailed(
            f"making and resetting {job.collector.envs} envs took over "
            f"{seconds:g} s; raise --step-timeout if that is normal"
        )
    return calls


@dataclass
class _Member:
    slot: int  # in the pool of workers
    prepared: Any
    running: Any
    since: float
    replaces: int | None = None  # an index into the faults, until it is heard from


class Supervisor:
    """`pool` is changed in place, so that later runs get the replacements."""

    def __init__(self, job: Job, placement: Placement, pool: list[RoleActor], replay: Any) -> None:
        self.faults: list[Fault] = []
        self.sizes: dict[int, Sequence[int]] = {}
        self.memory = 0
        self._job = job
        self._placement = placement
        self._pool = pool
        self._replay = replay
        self._members: dict[int, _Member] = {}
        self._prepared: list[Any] = []
        self._building = building_seconds(job.step_timeout, job.collector.envs)

    def prepare(self) -> None:
        # An actor that fails here is replaced once the run has begun.
        self._prepared = prepare_actors(self._job, self._pool)

    def run(self, learning: Any, watch: Watcher) -> Any:
        """Start the actors, and return the learner's result once they have all stopped."""
        for actor, prepared in enumerate(self._prepared):
            self._enrol(actor, actor, prepared)
        learned = None
        while self._members or learned is None:
            calls = [member.running for member in self._members.values()]
            done, _ = ray.wait(calls if learned else [*calls, learning], timeout=_WATCH_SECONDS)
            # First, so that a dead replay is not blamed on those who were calling it.
            progress, contacts, stopping = unpack(ray.get(self._replay.status.remote()))
            self._note_recoveries(contacts)
            watch(progress)
            if learning in done:
                learned = ray.get(learning)
            for actor, member in list(self._members.items()):
                if member.running in done:
                    self._collect(actor, member, stopping)
                else:
                    self._check(actor, member, contacts.get(actor), stopping)
        return learned

    def _enrol(self, actor: int, slot: int, prepared: Any) -> _Member:
        running = self._pool[slot].handle.run.remote(self._replay)
        self._members[actor] = _Member(slot, prepared, running, time.monotonic())
        return self._members[actor]

    def _note_recoveries(self, contacts: Mapping[int, Contact]) -> None:
        """Of every replacement that has joined, even one that has already finished."""
        for actor, member in self._members.items():
            if member.replaces is not None and actor in contacts:
                recovery = max(0.0, time.monotonic() - member.since - contacts[actor].age)
                fault = self.faults[member.replaces]
                self.faults[member.replaces] = replace(fault, recovery_seconds=recovery)
                member.replaces = None

    def _collect(self, actor: int, member: _Member, stopping: bool) -> None:
        try:
            ray.get(member.prepared)
            self.sizes[actor], memory = ray.get(member.running)
        except RayError as error:
            cause = our_error(error)
            if cause is not None and not isinstance(cause, Crashed):
                raise  # such as a NaN: the same would happen again
            self._replace(actor, str(cause or f"actor {actor} died"), 0.0, stopping)
        else:
            self.memory = max(self.memory, memory)
            del self._members[actor]

    def _check(self, actor: int, member: _Member, contact: Contact | None, stopping: bool) -> None:
        waited, timeout = time.monotonic() - member.since, self._job.step_timeout
        if contact is not None:
            if contact.silence > timeout * (1 + 1 / BEATS_PER_TIMEOUT):
                cause = f"actor {actor} hung: no step finished in {timeout:g} s (--step-timeout)"
                self._replace(actor, cause, contact.silence, stopping)
        elif stopping and member.replaces is not None:  # too late to be of use
            self._remove(actor)
        elif waited > START_SECONDS + self._building:
            self._replace(actor, f"actor {actor} did not start in {waited:.0f} s", 0.0, stopping)
        elif waited > self._placement.patience and all(
            other.replaces is not None for other in self._members.values()
        ):
            self._placement.check_room(1)

    def _remove(self, actor: int) -> int:
        ray.kill(self._pool[self._members.pop(actor).slot].handle)
        owed: int = ray.get(self._replay.forget.remote(actor))
        return owed

    def _replace(self, actor: int, cause: str, silence: float, stopping: bool) -> None:
        job, slot = self._job, self._members[actor].slot
        unsent = self._remove(actor) * job.collector.envs * job.collector.rollout_length
        self.faults.append(Fault(actor, cause, unsent))
        if stopping:
            return
        if len(self.faults) > job.max_restarts:
            raise RunFailed(f"after {job.max_restarts} restarts (--max-restarts), {cause}")
        successor = job.actors + len(self.faults) - 1  # a new number means new seeds
        self._pool[slot] = worker = self._placement.actor(CollectorActor)
        member = self._enrol(successor, slot, worker.handle.prepare.remote(job, successor, slot))
        member.since -= silence
        member.replaces = len(self.faults) - 1
