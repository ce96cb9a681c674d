"""The replay as a Ray actor. A request that must wait is call, and never blocks the table."""

import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Any

from rollbench.config.job import Job
from rollbench.core.ledger import Ledger
from rollbench.core.messages import HandOff, Host, Snapshot
from rollbench.core.spaces import Floats
from rollbench.runtime.interface import explained
from rollbench.runtime.on_ray.process import Variables, set_up, this_host
from rollbench.runtime.on_ray.protocol import Reply, RolloutPermit, WeightsRef, pack, unpack
from rollbench.runtime.progress import LearnerState, Progress
from rollbench.runtime.resources import private_memory


@dataclass(frozen=True)
class Feedback:
    """Rides on the learner's next request."""

    weights_ref: WeightsRef
    errors: Floats | None  # of the update that made these weights; None for the initial ones
    state: LearnerState


@dataclass(frozen=True)
class Contact:
    """Seconds since an actor was first heard from, and since it last was."""

    age: float
    silence: float


class _WaitingCall:
    """A call whose thread waits until another call's thread answers it."""

    def __init__(self, actor: int = -1, version: int = -1) -> None:
        self.actor = actor
        self.version = version  # of the weights that the caller has
        self._since: float | None = None
        self._answers: SimpleQueue[Reply[object]] = SimpleQueue()

    def answer(self, value: object) -> None:
        held = 0.0 if self._since is None else time.perf_counter() - self._since
        self._answers.put(Reply(value, held))

    def reply(self) -> object:
        self._since = time.perf_counter()
        reply = self._answers.get()
        stored = (
            isinstance(reply.value, RolloutPermit)
            and reply.value.weights_ref
            and reply.value.weights_ref.stored
        )
        return reply if stored else pack(reply)


def replay_options(actors: int) -> dict[str, Any]:
    """Ray's options for a replay that serves up to this many actors."""
    return {
        # An actor parks at most three calls and the learner two. Four threads serve the others.
        "max_concurrency": 3 * actors + 2 + 4,
        # Or each thread would keep a heap of its own, as large as the batches that it has seen.
        "runtime_env": {"env_vars": {"MALLOC_ARENA_MAX": "1"}},
    }


class ReplayActor:
    """Each call has a thread, which costs Ray a third less than a coroutine, and they take turns.

    Ray keeps no order among such calls, so those that need one carry a number.
    """

    def __init__(self) -> None:
        self._turn = threading.Lock()

    def set_up(self, variables: Variables) -> None:
        set_up(variables)

    def host(self) -> Host:
        return this_host()

    def discard(self, payload: bytes) -> None:
        """For measuring the network."""

    def prepare(self, job: Job) -> None:
        with self._turn, explained("the replay"):
            self._hub = job.build_hub()
            self._weights_ref: WeightsRef | None = None
            self._permit_requests: deque[_WaitingCall] = deque()
            self._draws: dict[int, _WaitingCall] = {}
            self._feedback: dict[int, Feedback] = {}
            self._next_draw = 0
            self._closed = False
            self._members: dict[int, threading.Event] = {}
            self._joined: dict[int, float] = {}
            self._heard: dict[int, float] = {}
            self._gone: set[int] = set()
            self._state = LearnerState()
            self._pace: float | None = None

    def attend(self, actor: int, host: Host) -> None:
        """Returns when the actor should stop, even in the middle of a rollout."""
        with self._turn:
            if self._closed or actor in self._gone:
                return
            self._hub.join(actor, host)
            self._joined[actor] = self._heard[actor] = time.perf_counter()
            self._members[actor] = dismissed = threading.Event()
        dismissed.wait()

    def exchange(self, message: object) -> object:
        """Take a rollout, and if asked, reply with a `RolloutPermit` once there is room for another."""
        hand_off: HandOff | None
        actor, hand_off, version, asking = unpack(message)
        call = _WaitingCall(actor, version)
        with self._turn:
            if actor in self._gone:
                return Reply(None, 0.0)
            self._heard[actor] = time.perf_counter()
            if hand_off is not None:
                self._hub.receive(hand_off)
                self._pace = hand_off.usage.samples / hand_off.usage.busy
            if asking:
                self._permit_requests.append(call)
            self._serve()
        return call.reply() if asking else None

    def heartbeat(self, actor: int, pace: float | None) -> None:
        with self._turn:
            self._heard[actor] = time.perf_counter()
            self._pace = self._pace or pace

    def forget(self, actor: int) -> int:
        """The actor is dead. Returns the number of rollouts that it still owed."""
        with self._turn:
            self._gone.add(actor)
            if dismissed := self._members.pop(actor, None):
                dismissed.set()
            for call in [call for call in self._permit_requests if call.actor == actor]:
                self._permit_requests.remove(call)
                call.answer(None)
            owed = self._hub.forget(actor)
            self._serve()
        return owed

    def draw(self, message: object) -> object:
        """Take any feedback, and reply with a `Draw` once there is one."""
        feedback: Feedback | None
        index, feedback = unpack(message)
        with self._turn:
            if feedback is not None:
                self._feedback[feedback.weights_ref.version] = feedback
            self._draws[index] = call = _WaitingCall()
            self._serve()
        return call.reply()

    def snapshot(self) -> Snapshot:
        with self._turn:
            return self._hub.snapshot()

    def status(self) -> object:
        """The progress, each actor's `Contact`, and whether the run is stopping."""
        with self._turn:
            now = time.perf_counter()
            contacts = {
                actor: Contact(now - joined, now - self._heard[actor])
                for actor, joined in self._joined.items()
            }
            state, self._state = self._state, replace(self._state, checkpoint=None)
            return pack((Progress.of(self._hub, state, self._pace), contacts, self._closed))

    def close(self, state: LearnerState) -> None:
        with self._turn:
            self._closed, self._state = True, state
            while self._members:
                self._members.popitem()[1].set()
            self._serve()

    def finish(self, sizes: Mapping[int, Sequence[int]]) -> tuple[Ledger, int]:
        """Give the ledger and our memory, and free the table."""
        with self._turn:
            counts = self._hub.ledger(sizes), private_memory()
            del self._hub, self._weights_ref
        return counts

    def _serve(self) -> None:
        if self._closed:
            for call in (*self._permit_requests, *self._draws.values()):
                call.answer(None)
            self._permit_requests.clear()
            self._draws.clear()
            return
        while feedback := self._feedback.pop(
            self._weights_ref.version + 1 if self._weights_ref else 0, None
        ):
            if feedback.errors is not None:
                self._hub.settle(feedback.errors)
            unread = feedback.state.checkpoint or self._state.checkpoint
            self._weights_ref, self._state = (
                feedback.weights_ref,
                replace(feedback.state, checkpoint=unread),
            )
        while self._next_draw in self._draws and (draw := self._hub.draw()):
            self._draws.pop(self._next_draw).answer(draw)
            self._next_draw += 1
        while (
            self._weights_ref
            and self._permit_requests
            and self._hub.reserve(self._permit_requests[0].actor)
        ):
            call = self._permit_requests.popleft()
            newer = self._weights_ref if self._weights_ref.version > call.version else None
            call.answer(RolloutPermit(newer, self._hub.table.wanted()))
