"""The replay as a Ray actor. A request that must wait is parked, and never blocks the table."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

from rollbench.core.ledger import Ledger
from rollbench.core.messages import Draw, HandOff, Snapshot
from rollbench.core.spaces import Floats
from rollbench.replay.hub import Received
from rollbench.runtime.interface import explained
from rollbench.runtime.job import Job
from rollbench.runtime.learning import Progress
from rollbench.runtime.on_ray.embedded import set_variables
from rollbench.runtime.on_ray.protocol import Grant, Parcel, Reply
from rollbench.runtime.resources import private_memory


@dataclass(frozen=True)
class Feedback:
    """Rides on the learner's next request."""

    parcel: Parcel
    errors: Floats | None  # of the update that made these weights; None for the initial ones
    progress: Progress


@dataclass
class _Parked:
    version: int = -1  # of the weights that the caller has
    future: asyncio.Future[Reply[Any]] = field(default_factory=asyncio.Future)
    since: float | None = None

    def answer(self, value: object) -> None:
        held = 0.0 if self.since is None else time.perf_counter() - self.since
        self.future.set_result(Reply(value, held))

    async def reply(self) -> Reply[Any]:
        self.since = time.perf_counter()
        return await self.future


class ReplayActor:
    """Ray keeps no order among an async actor's calls, so those that need one carry a number."""

    async def set_up(self, variables: dict[str, str | None]) -> None:
        set_variables(variables)

    async def prepare(self, job: Job) -> None:
        with explained("the replay"):
            self._hub = job.build_hub()
        self._parcel: Parcel | None = None
        self._grants: deque[_Parked] = deque()
        self._draws: dict[int, _Parked] = {}
        self._feedback: dict[int, Feedback] = {}
        self._next_draw = 0
        self._closed = asyncio.Event()
        self._progress = Progress()
        self._pace: float | None = None

    async def exchange(self, hand_off: HandOff | None, version: int) -> Reply[Grant]:
        """Take a rollout, and reply once there is room for another."""
        if hand_off is not None:
            self._hub.receive(hand_off)
            self._pace = hand_off.usage.samples / hand_off.usage.busy
            hand_off = None  # a parked call must not keep it pinned in the object store
        self._grants.append(parked := _Parked(version))
        self._serve()
        return await parked.reply()

    async def draw(self, index: int, feedback: Feedback | None) -> Reply[Draw]:
        if feedback is not None:
            self._feedback[feedback.parcel.version] = feedback
        self._draws[index] = parked = _Parked()
        self._serve()
        return await parked.reply()

    async def snapshot(self) -> Snapshot:
        return self._hub.snapshot()

    async def report_pace(self, samples_per_second: float) -> None:
        self._pace = samples_per_second

    async def progress(self) -> Progress:
        return replace(self._progress, actor_pace=self._pace)

    async def close(self) -> None:
        self._closed.set()
        self._serve()

    async def closed(self) -> None:
        await self._closed.wait()

    async def finish(self) -> tuple[Ledger, dict[int, Received], int]:
        """Give the final counts, and free the table."""
        counts = self._hub.table.ledger(), dict(self._hub.received), private_memory()
        del self._hub, self._parcel
        return counts

    def _serve(self) -> None:
        if self._closed.is_set():
            for parked in (*self._grants, *self._draws.values()):
                parked.answer(None)
            self._grants.clear()
            self._draws.clear()
            return
        while feedback := self._feedback.pop(self._parcel.version + 1 if self._parcel else 0, None):
            if feedback.errors is not None:
                self._hub.settle(feedback.errors)
            self._parcel, self._progress = feedback.parcel, feedback.progress
        while self._next_draw in self._draws and (draw := self._hub.draw()):
            self._draws.pop(self._next_draw).answer(draw)
            self._next_draw += 1
        while self._parcel and self._grants and self._hub.table.reserve():
            parked = self._grants.popleft()
            parked.answer(Grant(self._parcel if self._parcel.version > parked.version else None))
