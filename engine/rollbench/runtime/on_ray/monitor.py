"""Makes the driver's calls to workers, and uses their heartbeats to tell when one is lost."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from ray.exceptions import RayError, RayTaskError

from rollbench.core.data.messages import Member
from rollbench.core.errors import BadInput, Hung, RunFailed
from rollbench.core.process.watchdog import IMPORT_SECONDS
from rollbench.runtime.on_ray.beats import Beat, CoordinatorChannel, silence_allowed
from rollbench.runtime.on_ray.coordinator.relays import RunStatus
from rollbench.runtime.on_ray.placement import START_SECONDS, WorkerHandle
from rollbench.runtime.on_ray.protocol import unpack
from rollbench.runtime.on_ray.waiting import Waiter
from rollbench.runtime.roles import REPLAY
from rollbench.runtime.stalls import RoleLost

log = logging.getLogger("rollbench")

_POLL_SECONDS = 0.5
_BUILDING_SECONDS = 60  # the extra time allowed for building a table, whose sum tree is compiled


@dataclass(eq=False)
class MonitoredCall:
    """A call to a worker, with its pending reply and the latest heartbeat from that worker."""

    member: Member
    worker: WorkerHandle
    reply: Future[Any]
    next_within: float  # the seconds of silence after which the worker counts as lost
    silence: float = 0.0
    beat: Beat | None = None

    def trouble(self) -> RunFailed | None:
        """Return an error if the worker has hung or gone silent, so that no reply will come."""
        if self.reply.done():
            return None
        if self.beat and self.beat.hang:
            return Hung(self.beat.hang)
        if self.silence <= self.next_within:
            return None
        if not self.worker.started.done():
            return RoleLost(f"{self.member.title} did not start in {self.silence:.0f} s")
        return _silent(self.member, self.silence)

    def result(self) -> Any:
        """Return the reply, or raise the worker's own error without Ray's wrapping.

        Raises `RoleLost` if the worker has died or gone silent.
        """
        if trouble := self.trouble():
            raise trouble
        try:
            return self.reply.result(0)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else None
            if isinstance(cause, BadInput | RunFailed):
                raise cause from None
            if cause is None or isinstance(cause, RayError):
                raise RoleLost(f"{self.member.title} died") from None
            raise RunFailed(f"{self.member.title} failed: {error}") from None


class Monitor:
    """Watches the workers of one run by polling the coordinator, which collects their heartbeats.

    The coordinator runs in the replay's process, so its reply is also the replay's heartbeat.
    """

    def __init__(self, waiter: Waiter, coordinator: WorkerHandle, step_timeout: float) -> None:
        self.waiter = waiter
        self._coordinator = coordinator
        self._timeout = step_timeout
        self._calls: dict[str, MonitoredCall] = {}  # the latest call to each worker, by its token
        self._polled = waiter.now

    def call(
        self, member: Member, worker: WorkerHandle, method: str, *arguments: object
    ) -> MonitoredCall:
        """Call a worker's method without waiting, and pass it a channel to send heartbeats on."""
        channel = CoordinatorChannel(self._coordinator.handle, member, worker.token, self._timeout)
        submit = getattr(worker.handle, method).remote
        reply = self.waiter.ask(lambda: submit(channel, *arguments).future())
        # Before its first heartbeat a worker unpickles the call, which may import the user's code.
        first = worker.token not in self._calls
        allowed = silence_allowed(self._timeout) + IMPORT_SECONDS * first
        allowed += 0 if worker.started.done() else START_SECONDS
        self._calls[worker.token] = call = MonitoredCall(member, worker, reply, allowed)
        return call

    def coordinator(self, method: str, *arguments: object, building: bool = False) -> Any:
        """Call the coordinator's process and return its reply. Raises `RoleLost` if none comes."""
        submit = getattr(self._coordinator.handle, method).remote
        allowed = silence_allowed(self._timeout) + _BUILDING_SECONDS * building
        reply = self.waiter.ask(lambda: submit(*arguments).future())
        if not self.waiter.wait([reply], allowed):
            raise _silent(REPLAY.member(), allowed)
        return MonitoredCall(REPLAY.member(), self._coordinator, reply, allowed).result()

    def poll(self, calls: Sequence[MonitoredCall]) -> tuple[list[MonitoredCall], RunStatus]:
        """Wait briefly, and return the calls that have ended or are lost, and the run's status.

        The status is fetched last. If the coordinator has died, that raises first, and the workers
        whose calls to it failed are not blamed.
        """
        self.waiter.wait([call.reply for call in calls], _POLL_SECONDS)
        done = [call.reply.done() for call in calls]
        status: RunStatus = unpack(self.coordinator("status"))
        # No heartbeat gets through a stalled coordinator, so that wait is no worker's silence.
        seconds = min(self.waiter.now - self._polled, 2 * _POLL_SECONDS)
        self._polled = self.waiter.now
        for call in self._calls.values():
            call.silence += seconds
        for beat in status.beats:
            self._hear(beat)
        return [c for c, ended in zip(calls, done, strict=True) if ended or c.trouble()], status

    def settle(
        self, calls: Sequence[MonitoredCall], tolerated: tuple[type[RunFailed], ...] = ()
    ) -> None:
        """Wait for all of these calls, and raise the first error whose type is not `tolerated`."""
        pending = list(calls)
        while pending:
            for call in self.poll(pending)[0]:
                pending.remove(call)
                try:
                    call.result()
                except tolerated:
                    if call.trouble():
                        raise

    def results(self, calls: Sequence[MonitoredCall]) -> list[Any]:
        self.settle(calls)
        return [call.result() for call in calls]

    def _hear(self, beat: Beat) -> None:
        if (call := self._calls.get(beat.sender)) is None:
            return
        for line in filter(None, beat.output.splitlines()):
            log.info("%s printed: %s", call.member.title, line)
        if call.beat is None or beat.sent > call.beat.sent:
            call.beat, call.next_within, call.silence = beat, beat.next_within, 0.0


def _silent(member: Member, seconds: float) -> RoleLost:
    return RoleLost(
        f"{member.title} stalled: no sign of life in {seconds:.0f} s (--step-timeout). Its process "
        "is stopped, cut off from the network, or stuck in native code"
    )
