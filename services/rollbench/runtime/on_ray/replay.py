"""The replay as a Ray actor. A request that must wait is parked, and never blocks the table."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from rollbench.core.ledger import Ledger
from rollbench.core.messages import HandOff, Host, Snapshot
from rollbench.core.spaces import Floats
from rollbench.runtime.interface import explained
from rollbench.runtime.job import Job
from rollbench.runtime.on_ray.process import Variables, set_up
from rollbench.runtime.on_ray.protocol import Grant, Parcel, Reply, pack, unpack
from rollbench.runtime.progress import LearnerState, Progress
from rollbench.runtime.resources import private_memory


@dataclass(frozen=True)
class Feedback:
    """Rides on the learner's next request."""

    parcel: Parcel
    errors: Floats | None  # of the update that made these weights; None for the initial ones
    state: LearnerState


@dataclass(frozen=True)
class Contact:
    """Seconds since an actor was first heard from, and since it last was."""

    age: float
    silence: float


@dataclass
class _Parked:
    actor: int = -1
    version: int = -1  # of the weights that the caller has
    future: asyncio.Future[object] = field(default_factory=asyncio.Future)
    since: float | None = None

    def answer(self, value: object) -> None:
        held = 0.0 if self.since is None else time.perf_counter() - self.since
        reply = Reply(value, held)
        stored = isinstance(value, Grant) and value.parcel and value.parcel.stored
        self.future.set_result(reply if stored else pack(reply))

    async def reply(self) -> object:
        self.since = time.perf_counter()
        return await self.future


class ReplayActor:
    """Ray keeps no order among an async actor's calls, so those that need one carry a number."""

    async def set_up(self, variables: Variables) -> None:
        set_up(variables)

    async def prepare(self, job: Job) -> None:
        with explained("the replay"):
            self._hub = job.build_hub()
        self._parcel: Parcel | None = None
        self._grants: deque[_Parked] = deque()
        self._draws: dict[int, _Parked] = {}
        self._feedback: dict[int, Feedback] = {}
        self._next_draw = 0
        self._closed = False
        self._members: dict[int, asyncio.Future[None]] = {}
        self._joined: dict[int, float] = {}
        self._heard: dict[int, float] = {}
        self._gone: set[int] = set()
        self._state = LearnerState()
        self._pace: float | None = None

    async def attend(self, actor: int, host: Host) -> None:
        """Returns when the actor should stop, even in the middle of a rollout."""
        if not self._closed and actor not in self._gone:
            self._hub.join(actor, host)
            self._joined[actor] = self._heard[actor] = time.perf_counter()
            await self._members.setdefault(actor, asyncio.Future())

    async def exchange(self, message: object) -> object:
        """Take a rollout, and if asked, reply with a `Grant` once there is room for another."""
        hand_off: HandOff | None
        actor, hand_off, version, asking = unpack(message)
        if actor in self._gone:
            return Reply(None, 0.0)
        self._heard[actor] = time.perf_counter()
        if hand_off is not None:
            self._hub.receive(hand_off)
            self._pace = hand_off.usage.samples / hand_off.usage.busy
        if not asking:
            self._serve()
            return None
        self._grants.append(parked := _Parked(actor, version))
        self._serve()
        return await parked.reply()

    async def heartbeat(self, actor: int, pace: float | None) -> None:
        self._heard[actor] = time.perf_counter()
        self._pace = self._pace or pace

    async def forget(self, actor: int) -> int:
        """The actor is dead. Returns the number of rollouts that it still owed."""
        self._gone.add(actor)
        if member := self._members.pop(actor, None):
            member.set_result(None)
        for parked in [parked for parked in self._grants if parked.actor == actor]:
            self._grants.remove(parked)
            parked.answer(None)
        owed = self._hub.forget(actor)
        self._serve()
        return owed

    async def draw(self, message: object) -> object:
        """Take any feedback, and reply with a `Draw` once there is one."""
        feedback: Feedback | None
        index, feedback = unpack(message)
        if feedback is not None:
            self._feedback[feedback.parcel.version] = feedback
        self._draws[index] = parked = _Parked()
        self._serve()
        return await parked.reply()

    async def snapshot(self) -> Snapshot:
        return self._hub.snapshot()

    async def status(self) -> object:
        """The progress, each actor's `Contact`, and whether the run is stopping."""
        now = time.perf_counter()
        contacts = {
            actor: Contact(now - joined, now - self._heard[actor])
            for actor, joined in self._joined.items()
        }
        state, self._state = self._state, replace(self._state, checkpoint=None)
        return pack((Progress.of(self._hub, state, self._pace), contacts, self._closed))

    async def close(self, state: LearnerState) -> None:
        self._closed, self._state = True, state
        while self._members:
            self._members.popitem()[1].set_result(None)
        self._serve()

    async def finish(self, sizes: Mapping[int, Sequence[int]]) -> tuple[Ledger, int]:
        """Give the ledger and our memory, and free the table."""
        counts = self._hub.ledger(sizes), private_memory()
        del self._hub, self._parcel
        return counts

    def _serve(self) -> None:
        if self._closed:
            for parked in (*self._grants, *self._draws.values()):
                parked.answer(None)
            self._grants.clear()
            self._draws.clear()
            return
        while feedback := self._feedback.pop(self._parcel.version + 1 if self._parcel else 0, None):
            if feedback.errors is not None:
                self._hub.settle(feedback.errors)
            unread = feedback.state.checkpoint or self._state.checkpoint
            self._parcel, self._state = feedback.parcel, replace(feedback.state, checkpoint=unread)
        while self._next_draw in self._draws and (draw := self._hub.draw()):
            self._draws.pop(self._next_draw).answer(draw)
            self._next_draw += 1
        while self._parcel and self._grants and self._hub.reserve(self._grants[0].actor):
            parked = self._grants.popleft()
            newer = self._parcel if self._parcel.version > parked.version else None
            parked.answer(Grant(newer, self._hub.table.wanted()))
