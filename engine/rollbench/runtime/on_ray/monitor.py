"""The driver's side of liveness: makes calls on the roles, and judges each by its beats."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from ray.exceptions import RayError, RayTaskError

from rollbench.core.errors import BadInput, Hung, RunFailed
from rollbench.core.process.watchdog import IMPORT_SECONDS
from rollbench.runtime.on_ray.beats import Beat, HeartbeatChannel, silence_allowed
from rollbench.runtime.on_ray.placement import START_SECONDS, RoleActor
from rollbench.runtime.on_ray.protocol import unpack
from rollbench.runtime.on_ray.relays import Status
from rollbench.runtime.on_ray.waiting import Waiter
from rollbench.runtime.stalls import RoleLost

log = logging.getLogger("rollbench")

_LOOK_SECONDS = 0.5
_BUILDING_SECONDS = 60  # more, for a table, whose sum tree is compiled


@dataclass(eq=False)
class MonitoredCall:
    role: str  # as a message names it
    worker: RoleActor
    reply: Future[Any]
    next_within: float
    silence: float = 0.0
    beat: Beat | None = None  # the latest

    def trouble(self) -> RunFailed | None:
        """Why no reply is to be expected."""
        if self.reply.done():
            return None
        if self.beat and self.beat.hang:
            return Hung(self.beat.hang)
        if self.silence <= self.next_within:
            return None
        if not self.worker.started.done():
            return RoleLost(f"{self.role} did not start in {self.silence:.0f} s")
        return _silent(self.role, self.silence)

    def result(self) -> Any:
        """Raises what our code raised in the worker, without Ray's wrapping, or `RoleLost`."""
        if trouble := self.trouble():
            raise trouble
        try:
            return self.reply.result(0)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else None
            if isinstance(cause, BadInput | RunFailed):
                raise cause from None
            if cause is None or isinstance(cause, RayError):
                raise RoleLost(f"{self.role} died") from None
            raise RunFailed(f"{self.role} failed: {error}") from None


class Monitor:
    """Serves one run. Its every look asks the replay, whose answer is that one's sign of life."""

    def __init__(self, waiter: Waiter, replay: RoleActor, step_timeout: float) -> None:
        self.waiter = waiter
        self._replay = replay
        self._timeout = step_timeout
        self._calls: dict[str, MonitoredCall] = {}  # the latest on each worker
        self._looked = waiter.now

    def call(self, role: str, worker: RoleActor, method: str, *arguments: object) -> MonitoredCall:
        line = HeartbeatChannel(self._replay.handle, worker.token, self._timeout)
        submit = getattr(worker.handle, method).remote
        reply = self.waiter.ask(lambda: submit(line, *arguments).future())
        # Before its first beat a worker unpickles the call, which may import the user's code.
        first = worker.token not in self._calls
        allowed = silence_allowed(self._timeout) + IMPORT_SECONDS * first
        allowed += 0 if worker.started.done() else START_SECONDS
        self._calls[worker.token] = call = MonitoredCall(role, worker, reply, allowed)
        return call

    def replay(self, method: str, *arguments: object, building: bool = False) -> Any:
        """Its reply. Raises `RoleLost` if none comes."""
        submit = getattr(self._replay.handle, method).remote
        allowed = silence_allowed(self._timeout) + _BUILDING_SECONDS * building
        reply = self.waiter.ask(lambda: submit(*arguments).future())
        if not self.waiter.wait([reply], allowed):
            raise _silent("the replay", allowed)
        return MonitoredCall("the replay", self._replay, reply, allowed).result()

    def look(self, calls: Sequence[MonitoredCall]) -> tuple[list[MonitoredCall], Status]:
        """Wait a little. Returns the calls that have ended or are in trouble, and the status.

        The status is the later, so a dead replay is not blamed on those who were calling it.
        """
        self.waiter.wait([call.reply for call in calls], _LOOK_SECONDS)
        done = [call.reply.done() for call in calls]
        status: Status = unpack(self.replay("status"))
        # No beat gets through a stalled replay, so the wait for it is no one else's silence.
        seconds = min(self.waiter.now - self._looked, 2 * _LOOK_SECONDS)
        self._looked = self.waiter.now
        for call in self._calls.values():
            call.silence += seconds
        for beat in status.beats:
            self._hear(beat)
        return [c for c, ended in zip(calls, done, strict=True) if ended or c.trouble()], status

    def settle(
        self, calls: Sequence[MonitoredCall], tolerated: tuple[type[RunFailed], ...] = ()
    ) -> None:
        """Wait for all of them, and raise the first error that is not `tolerated`."""
        pending = list(calls)
        while pending:
            for call in self.look(pending)[0]:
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
            log.info("%s printed: %s", call.role, line)
        if call.beat is None or beat.sent > call.beat.sent:
            call.beat, call.next_within, call.silence = beat, beat.next_within, 0.0


def _silent(role: str, seconds: float) -> RoleLost:
    return RoleLost(
        f"{role} stalled: no sign of life in {seconds:.0f} s (--step-timeout), so it is stopped, "
        "cut off, or stuck in native code"
    )
