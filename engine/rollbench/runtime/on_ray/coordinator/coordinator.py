"""The coordinator decides who may do what in a run. It handles small messages, and no samples."""

import threading
from collections import deque
from typing import NamedTuple, Protocol

import numpy as np

from rollbench.core.data.messages import Member, UsageReport
from rollbench.core.data.weights import Weights
from rollbench.runtime.calls.requests import Request
from rollbench.runtime.on_ray.coordinator.membership import Membership
from rollbench.runtime.on_ray.coordinator.orders import OrderRelay
from rollbench.runtime.on_ray.coordinator.relays import Feedback, ProgressRelay, WeightsRelay
from rollbench.runtime.on_ray.protocol import RolloutPermit
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.roles import ACTORS, SHARDS


class Capacity(Protocol):
    """The two questions that the coordinator asks the replay before it lets an actor collect."""

    def reserve(self, actor: int) -> bool:
        """Reserve room for one of this actor's rollouts, and return whether there was any."""

    def wanted(self) -> int | None:
        """Return how many samples the next rollout needs, if a full one would overfill a batch."""


class PermitRequest(NamedTuple):
    request: Request
    actor: int
    version: int  # the version of the weights that the actor has


class Coordinator:
    """Holds one run's membership, permits, weights, evaluation orders and progress.

    No method blocks, and none is thread-safe. The Ray actor that hosts the coordinator holds a lock
    around each call, and then calls `serve`.
    """

    def __init__(self, actors_need_weights: bool, sharded: bool = False) -> None:
        self.closed = False
        self.members = Membership()
        self.orders = OrderRelay()
        self.progress = ProgressRelay()
        self.reported: dict[Member, UsageReport] = {}
        self.weights = WeightsRelay()
        self._actors_need_weights = actors_need_weights
        self._waiting: deque[PermitRequest] = deque()
        # The live shards, in the order in which they get the next rollouts.
        self._shards: deque[int] | None = deque() if sharded else None

    def join(self, member: Member, address: object) -> threading.Event | None:
        """Admit a process, and return the event that will tell it to stop.

        Returns None if the run is over, or if the process has been given up for lost.
        """
        if self.closed or member in self.members.gone:
            return None
        if member.role == SHARDS.name and self._shards is not None:
            self._shards.appendleft(member.number or 0)
        return self.members.join(member, address)

    def forget(self, member: Member) -> None:
        """Remove a lost process, with any permit requests and evaluation work that it had."""
        self.members.remove(member)
        if member.role == ACTORS.name and member.number is not None:
            for waiting in self._take_requests({member.number}):
                waiting.request.answer(None)
            self.orders.forget(member.number)
        elif member.role == SHARDS.name and self._shards:
            self._shards = deque(shard for shard in self._shards if shard != member.number)

    def ask_permit(self, waiting: PermitRequest) -> None:
        self._waiting.append(waiting)

    def publish(self, feedback: Feedback) -> list[Feedback]:
        """Take the learner's feedback on one update, and return all that is now due, in order."""
        due = [] if self.closed else list(self.weights.receive(feedback))
        for each in due:
            self.progress.update(each.state)
        return due

    def note_usage(self, member: Member, report: UsageReport) -> None:
        """Keep a process's latest timer totals. Ray may deliver an older report after a newer."""
        known = self.reported.get(member)
        if known is None or report.usage.seconds > known.usage.seconds:
            self.reported[member] = report

    def close(self, state: LearnerState) -> None:
        """End the run: keep the learner's final state, and tell every process to stop."""
        self.closed = True
        self.progress.update(state)
        self.members.dismiss_all()

    def serve(self, capacity: Capacity) -> None:
        """Answer each waiting actor that can now get a permit or a share of an evaluation."""
        if self.closed:
            while self._waiting:
                self._waiting.pop().request.answer(None)
            return
        self.orders.deal(self.members)
        if self.orders.holds_permits:
            # An actor awaits its replies in turn, so each of them must bring it the order.
            for waiting in self._take_requests(set(self.orders.open)):
                waiting.request.answer(self.orders.open[waiting.actor])
            return
        if self.weights.latest is None or (self._shards is not None and not self._shards):
            return
        while self._waiting and capacity.reserve(self._waiting[0].actor):
            request, _, version = self._waiting.popleft()
            newer = self.weights.newer_than(version)
            if newer and not self._actors_need_weights:  # The actor only passes the version on.
                newer = Weights(newer.version, np.empty(0, np.float32))
            request.answer(RolloutPermit(newer, capacity.wanted(), self._next_shard()))

    def _next_shard(self) -> int | None:
        if self._shards is None:
            return None
        self._shards.rotate(-1)
        return self._shards[-1]

    def _take_requests(self, actors: set[int]) -> list[PermitRequest]:
        taken = [waiting for waiting in self._waiting if waiting.actor in actors]
        self._waiting = deque(waiting for waiting in self._waiting if waiting.actor not in actors)
        return taken
