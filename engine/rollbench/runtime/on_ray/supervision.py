"""Watches the processes of one run, and deals with those that die, raise, hang or stall."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rollbench.config.job import Job
from rollbench.core.data.messages import Member
from rollbench.core.errors import Crashed, Hung, RunFailed
from rollbench.core.metrics.measurements import Fault
from rollbench.runtime.interface import ProgressCallback
from rollbench.runtime.on_ray.coordinator.relays import RunStatus
from rollbench.runtime.on_ray.monitor import Monitor, MonitoredCall
from rollbench.runtime.on_ray.pools import Pools
from rollbench.runtime.on_ray.protocol import FinalReport
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.roles import Role
from rollbench.runtime.stalls import RoleLost

_STOPPING_SECONDS = 3.0


def prepare_role(monitor: Monitor, job: Job, role: Role, pools: Pools) -> list[MonitoredCall]:
    """Have each process of a role build what it needs. An actor makes and resets its envs."""
    return [
        monitor.call(role.member(slot), pools[role][slot], "prepare", role.job_of(job, slot), slot)
        for slot in range(role.count(job))
    ]


@dataclass
class _Supervised:
    role: Role
    slot: int  # its index in the role's pool of workers
    call: MonitoredCall  # first `prepare`, and then `run`
    running: bool = False
    replaces: int | None = None  # the index of the fault that it makes good, until it has joined
    since: float = 0.0  # when the process that it replaces stopped working


class Supervisor:
    """Takes each process of some roles through `prepare` and `run`, and collects their reports.

    A lost process of a replaceable role is replaced, in its pool too, so that later runs get the
    replacement. The loss of any other process ends the run.
    """

    def __init__(self, job: Job, roles: Sequence[Role], pools: Pools, monitor: Monitor) -> None:
        self.faults: list[Fault] = []
        self.reports: dict[Member, FinalReport] = {}
        self.stalls: dict[Member, float] = {}  # in seconds, for lost processes too
        self._job = job
        # If the learner fails, its error must be raised before any actor is blamed or replaced.
        self._roles = sorted(roles, key=lambda role: role.replaceable)
        self._pools = pools
        self._monitor = monitor
        self._active: dict[Member, _Supervised] = {}

    def prepare(self) -> None:
        for role in self._roles:
            for slot, call in enumerate(prepare_role(self._monitor, self._job, role, self._pools)):
                self._active[call.member] = _Supervised(role, slot, call)

    def wait_until_prepared(self) -> None:
        """Wait for `prepare`. A replaceable process that fails in it is replaced during `run`."""
        for role in self._roles:
            calls = [each.call for each in self._active.values() if each.role is role]
            self._monitor.settle(calls, (Crashed, RoleLost) if role.replaceable else ())

    def run(self, arguments: Mapping[Role, tuple[object, ...]], watch: ProgressCallback) -> None:
        """Call `run` on each process, with its role's `arguments`, and wait until all return."""
        while self._active:
            calls = [each.call for each in self._active.values()]
            ended, status = self._monitor.poll(calls)
            self._note_recoveries(status.ages)
            if progress := status.progress:
                heard = [call.beat.stalled for call in self._running_calls() if call.beat]
                stalled = max([progress.stalled, *heard, *self.stalls.values()])
                watch(replace(progress, stalled=stalled))
            for each in list(self._active.values()):
                if each.call in ended:
                    self._advance(each, arguments.get(each.role, ()), status)
                elif each.replaces is not None:
                    self._check_successor(each, status.stopping)

    def stop(self) -> None:
        """End an interrupted run, and keep the reports of the processes that stop soon enough."""
        waiter, calls = self._monitor.waiter, self._running_calls()
        self._monitor.coordinator("close", LearnerState())
        deadline = waiter.now + _STOPPING_SECONDS
        while pending := [call.reply for call in calls if not call.reply.done()]:
            if not waiter.wait(pending, deadline - waiter.now):
                break
        for call in calls:
            if call.reply.done() and not call.reply.exception():
                self.reports[call.member] = call.reply.result()

    def _running_calls(self) -> list[MonitoredCall]:
        return [each.call for each in self._active.values() if each.running]

    def _note_recoveries(self, ages: Mapping[Member, float]) -> None:
        """Record the recovery time of each replacement that has joined, even if it has ended."""
        for member, each in self._active.items():
            if each.replaces is not None and member in ages:
                recovery = max(0.0, time.monotonic() - each.since - ages[member])
                fault = self.faults[each.replaces]
                self.faults[each.replaces] = replace(fault, recovery_seconds=recovery)
                self._note_outage(each, recovery)
                each.replaces = None

    def _note_outage(self, each: _Supervised, seconds: float | None = None) -> None:
        """Count the time without a lost server as a stall, since its actors stood still.

        Without `seconds`, the outage has lasted until now. Actors that have another server can
        bring a run to its end before the replacement joins.
        """
        if each.replaces is not None and each.role.serves:
            seconds = time.monotonic() - each.since if seconds is None else seconds
            lost = each.role.member(self.faults[each.replaces].actor)
            self.stalls[lost] = max(self.stalls.get(lost, 0.0), seconds)

    def _advance(self, each: _Supervised, arguments: tuple[object, ...], status: RunStatus) -> None:
        """Act on a call that has ended: start `run`, keep its report, or deal with its failure."""
        call, member = each.call, each.call.member
        try:
            result = call.result()
        except Hung as error:
            cause = f"{member.title} hung: {error}"
            if not each.role.replaceable:
                raise RoleLost(cause) from None
            self._replace(each, cause, self._job.step_timeout, status)
        except (Crashed, RoleLost) as error:  # any other error, such as a NaN, would happen again
            if not each.role.replaceable:
                raise
            self._replace(each, str(error), 0.0 if call.reply.done() else call.silence, status)
        else:
            if each.running:
                self._note_outage(each)
                self.reports[member], self.stalls[member] = result, result.stalled
                del self._active[member]
            else:
                each.call = self._monitor.call(member, call.worker, "run", *arguments)
                each.running = True

    def _check_successor(self, each: _Supervised, stopping: bool) -> None:
        """Give up on a replacement that comes too late, or for which the cluster has no room."""
        placement = self._pools.placement
        peers = [other for other in self._active.values() if other.role is each.role]
        if stopping and not each.running:
            self._remove(each)
        elif each.call.silence > placement.patience and all(
            other.replaces is not None for other in peers
        ):
            placement.check_room(1)

    def _remove(self, each: _Supervised) -> int:
        """End a process, and return how many rollouts it had permits for but never sent."""
        self._note_outage(each)
        del self._active[each.call.member]
        self._pools.placement.end([each.call.worker])
        owed: int = self._monitor.coordinator("forget", each.call.member)
        return owed

    def _replace(
        self, lost: _Supervised, cause: str, stood_still: float, status: RunStatus
    ) -> None:
        job, role, member = self._job, lost.role, lost.call.member
        if lost.running and (beat := lost.call.beat):
            # Envs that hang while they are closed at the end have done their work.
            done = status.stopping and beat.activity == "closing"
            self.stalls[member] = beat.stalled + (0.0 if done else stood_still)
        elif lost.running:
            self.stalls[member] = stood_still
        unsent = self._remove(lost) * job.collector.rollout_size
        self.faults.append(Fault(member.number or 0, cause, unsent, role=role.name))
        if status.stopping:
            return
        if len(self.faults) > job.max_restarts:
            raise RunFailed(f"after {job.max_restarts} restarts (--max-restarts), {cause}")
        # The successor gets the next unused number, and so new seeds.
        losses = sum(fault.role == role.name for fault in self.faults)
        successor = role.member(role.count(job) + losses - 1)
        worker = self._pools.replace(role, lost.slot)
        call = self._monitor.call(successor, worker, "prepare", job.without_table(), lost.slot)
        self._active[successor] = _Supervised(
            role,
            lost.slot,
            call,
            replaces=len(self.faults) - 1,
            since=time.monotonic() - stood_still,
        )
