"""Watches one run's actors, and replaces those that die, raise, hang or stall."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rollbench.config.job import Job
from rollbench.core.errors import Crashed, Hung, RunFailed
from rollbench.core.metrics.measurements import Fault
from rollbench.core.metrics.timers import Laps
from rollbench.runtime.interface import Watcher, by_role
from rollbench.runtime.on_ray.actor import CollectorActor
from rollbench.runtime.on_ray.monitor import Monitor, MonitoredCall
from rollbench.runtime.on_ray.placement import Placement, RoleActor
from rollbench.runtime.on_ray.relays import Status
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.stalls import RoleLost

_STOPPING_SECONDS = 3.0


def prepare_actors(monitor: Monitor, job: Job, pool: list[RoleActor]) -> list[MonitoredCall]:
    """Have each actor make and reset its envs."""
    return [monitor.call(f"actor {n}", pool[n], "prepare", job, n) for n in range(job.actors)]


def _learned(learning: MonitoredCall) -> Any:
    try:
        return learning.result()
    except Hung as error:
        raise RoleLost(f"the learner hung: {error}") from None


@dataclass
class _Member:
    slot: int  # in the pool of workers
    call: MonitoredCall  # `prepare`, and then `run`
    running: bool = False
    replaces: int | None = None  # an index into the faults, until it has joined
    since: float = 0.0  # when the one that it replaces stopped working


class Supervisor:
    """`pool` is changed in place, so that later runs get the replacements."""

    def __init__(
        self, job: Job, placement: Placement, pool: list[RoleActor], monitor: Monitor
    ) -> None:
        self.faults: list[Fault] = []
        self.sizes: dict[int, Sequence[int]] = {}
        self.stalls: dict[str, float] = {}
        self.laps: dict[int, Laps | None] = {}
        self.memory = 0
        self._job = job
        self._placement = placement
        self._pool = pool
        self._monitor = monitor
        self._members: dict[int, _Member] = {}

    def prepare(self) -> None:
        calls = prepare_actors(self._monitor, self._job, self._pool)
        self._members = {actor: _Member(actor, call) for actor, call in enumerate(calls)}

    def wait_until_prepared(self) -> None:
        # An actor that crashes or dies here is replaced once the run has begun.
        self._monitor.settle([each.call for each in self._members.values()], (Crashed, RoleLost))

    def run(self, learning: MonitoredCall, watch: Watcher) -> Any:
        """Start the actors, and return the learner's result once they have all stopped."""
        learned = None
        while self._members or learned is None:
            calls = [member.call for member in self._members.values()]
            ended, status = self._monitor.look(calls if learned else [learning, *calls])
            self._note_recoveries(status.ages)
            if progress := status.progress:
                heard = [call.beat.stalled for call in (learning, *calls) if call.beat]
                stalled = max([progress.stalled, *heard, *self.stalls.values()])
                watch(replace(progress, stalled=stalled))
            if learning in ended:
                learned = _learned(learning)
            for actor, member in list(self._members.items()):
                if member.call in ended:
                    self._collect(actor, member, status)
                elif member.replaces is not None:
                    self._check_successor(actor, member, status.stopping)
        return learned

    def stop_for_laps(self, learning: MonitoredCall) -> dict[str, Laps]:
        """Ends an interrupted run, and returns the laps of the roles that stop soon enough."""
        waiter = self._monitor.waiter
        self._monitor.replay("close", LearnerState())
        running = {actor: each.call for actor, each in self._members.items() if each.running}
        deadline = waiter.now + _STOPPING_SECONDS
        while pending := [c.reply for c in (learning, *running.values()) if not c.reply.done()]:
            if not waiter.wait(pending, deadline - waiter.now):
                break

        def laps(call: MonitoredCall) -> Laps | None:
            """Each role's result ends with its `Condition`."""
            stopped = call.reply.done() and not call.reply.exception()
            return call.reply.result()[-1].laps if stopped else None

        actors = self.laps | {actor: laps(call) for actor, call in running.items()}
        return by_role(actors, self._monitor.replay("finish", {})[1].laps, laps(learning))

    def _note_recoveries(self, ages: Mapping[int, float]) -> None:
        """Of every replacement that has joined, even one that has already finished."""
        for actor, member in self._members.items():
            if member.replaces is not None and actor in ages:
                recovery = max(0.0, time.monotonic() - member.since - ages[actor])
                fault = self.faults[member.replaces]
                self.faults[member.replaces] = replace(fault, recovery_seconds=recovery)
                member.replaces = None

    def _collect(self, actor: int, member: _Member, status: Status) -> None:
        call = member.call
        try:
            result = call.result()
        except Hung as error:
            self._replace(actor, f"{call.role} hung: {error}", self._job.step_timeout, status)
        except (Crashed, RoleLost) as error:  # any other, such as a NaN, would happen again
            self._replace(actor, str(error), 0.0 if call.reply.done() else call.silence, status)
        else:
            if member.running:
                self.sizes[actor], condition = result
                self.memory = max(self.memory, condition.memory)
                self.stalls[call.role], self.laps[actor] = condition.stalled, condition.laps
                del self._members[actor]
            else:
                member.call = self._monitor.call(call.role, call.worker, "run")
                member.running = True

    def _check_successor(self, actor: int, member: _Member, stopping: bool) -> None:
        if stopping and not member.running:  # too late to be of use
            self._remove(actor)
        elif member.call.silence > self._placement.patience and all(
            other.replaces is not None for other in self._members.values()
        ):
            self._placement.check_room(1)

    def _remove(self, actor: int) -> int:
        self._placement.end([self._members.pop(actor).call.worker])
        owed: int = self._monitor.replay("forget", actor)
        return owed

    def _replace(self, actor: int, cause: str, stood_still: float, status: Status) -> None:
        job, member = self._job, self._members[actor]
        if member.running and (beat := member.call.beat):
            # Envs that are being closed at the end have done their work.
            done = status.stopping and beat.activity == "closing"
            self.stalls[member.call.role] = beat.stalled + (0.0 if done else stood_still)
        elif member.running:
            self.stalls[member.call.role] = stood_still
        unsent = self._remove(actor) * job.collector.rollout_size
        self.faults.append(Fault(actor, cause, unsent))
        if status.stopping:
            return
        if len(self.faults) > job.max_restarts:
            raise RunFailed(f"after {job.max_restarts} restarts (--max-restarts), {cause}")
        successor, slot = job.actors + len(self.faults) - 1, member.slot  # a new number, new seeds
        self._pool[slot] = worker = self._placement.actor(CollectorActor)
        call = self._monitor.call(f"actor {successor}", worker, "prepare", job, successor, slot)
        since = time.monotonic() - stood_still
        self._members[successor] = _Member(slot, call, replaces=len(self.faults) - 1, since=since)
