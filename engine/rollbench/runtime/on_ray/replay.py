"""The Ray actor that hosts the replay and the coordinator.

They share a process so that one Ray call, which costs about a millisecond, can deliver a rollout
and also fetch the next permit and the newest weights.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rollbench.config.job import Job
from rollbench.core.data.evaluation import Score
from rollbench.core.data.messages import HandOff, Host, Member, Snapshot, UsageReport
from rollbench.core.errors import reporting_crashes
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime.on_ray.beats import Beat
from rollbench.runtime.on_ray.coordinator.coordinator import Coordinator
from rollbench.runtime.on_ray.coordinator.relays import RunStatus
from rollbench.runtime.on_ray.coordinator.requests import Request
from rollbench.runtime.on_ray.process import RoleWorker
from rollbench.runtime.on_ray.protocol import FinalReport, Reply, WeightsRef, pack, unpack
from rollbench.runtime.progress import LearnerState, Progress
from rollbench.runtime.roles import ACTORS

_SCORE_SECONDS = 0.5  # the longest that the learner waits to hear how an evaluation is going


class ReplayActor(RoleWorker):
    """Serves each call on a thread, under one lock.

    Ray's threads cost a third less than asyncio.
    """

    @classmethod
    def ray_options(cls, processes: int) -> dict[str, Any]:
        return {
            # Each process keeps at most three calls waiting. Four more threads serve the rest.
            "max_concurrency": 3 * processes + 4,
            # Otherwise each thread keeps a heap of its own, as large as the batches that it saw.
            "runtime_env": {"env_vars": {"MALLOC_ARENA_MAX": "1"}},
        }

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._beats: list[Beat] = []
        self._running = False

    # The driver's calls.

    def prepare(self, job: Job) -> None:
        with self._lock, reporting_crashes("the replay"):
            self._replay = job.build_replay()
            self._coordinator = Coordinator(actors_need_weights=job.sizing.inference != "central")
            self._save_table = job.save_replay
            self._draws: dict[int, Request] = {}  # by number, since Ray may reorder the calls
            self._next_draw = 0

    def begin(self, step_timeout: float) -> None:
        """Start watching this process for stalls, now that all roles are ready to run."""
        with self._lock:
            self._watchdog, self._running = Watchdog(step_timeout).__enter__(), True

    def status(self) -> object:
        """Reply to the driver's poll with the new heartbeats and the progress of the run."""
        with self._lock:
            beats, self._beats = self._beats, []
            if not self._running:
                return pack(RunStatus(beats))
            coordinator = self._coordinator
            state = coordinator.progress.read()
            progress = Progress.of(
                self._replay,
                state.with_table(self._replay) if self._save_table else state,
                coordinator.progress.actor_pace,
                self._watchdog.stalled,
                coordinator.reported,
                restarts=len(coordinator.members.gone),
            )
            return pack(RunStatus(beats, progress, coordinator.members.ages(), coordinator.closed))

    def forget(self, member: Member) -> int:
        """Remove a lost process, and return how many rollouts it had permits for but never sent."""
        with self._lock:
            self._coordinator.forget(member)
            actor = _actor_number(member)
            owed = 0 if actor is None else self._replay.forget(actor)
            self._serve()
        return owed

    def finish(self, sizes: Mapping[int, Sequence[int]]) -> FinalReport:
        """Settle the ledger against the sizes of each actor's hand-offs, and free the table."""
        with self._lock:
            self._watchdog.__exit__(None, None, None)
            report = FinalReport.of(
                self._watchdog, self._replay.timer, ledger=self._replay.ledger(sizes)
            )
            self._running = False
            del self._replay, self._coordinator
        return report

    # Calls that any role may make.

    def join_until_stopped(self, member: Member, host: Host, address: object) -> None:
        """Join the run. The call returns when the caller should stop, even in mid-rollout."""
        with self._lock:
            if (dismissed := self._coordinator.join(member, address)) is None:
                return
            if (actor := _actor_number(member)) is not None:
                self._replay.join(actor, host)
            self._serve()
        dismissed.wait()

    def locate(self, role: str) -> list[object]:
        with self._lock:
            return self._coordinator.members.addresses(role)

    def newest_weights(self) -> WeightsRef | None:
        with self._lock:
            return self._coordinator.weights.latest

    def beat(self, beat: Beat) -> None:
        with self._lock:
            self._beats.append(beat)
            if self._running:
                progress = self._coordinator.progress
                progress.actor_pace = progress.actor_pace or beat.pace

    def note_usage(self, member: Member, report: UsageReport) -> None:
        with self._lock:
            if self._running:
                self._coordinator.note_usage(member, report)

    # The actors' calls.

    def exchange(self, message: object) -> object:
        """Take an actor's rollout and, if asked, reply with a permit or with evaluation work."""
        hand_off: HandOff | None
        actor, hand_off, version, asking = unpack(message)
        request = Request(actor, version)
        with self._lock:
            if not self._running or self._replay.has_forgotten(actor):
                return Reply(None, 0.0)
            if hand_off is not None:
                self._replay.receive(hand_off)
                self._coordinator.progress.actor_pace = hand_off.usage.samples / hand_off.usage.busy
            if asking:
                self._coordinator.ask_permit(request)
            self._serve()
        return request.reply() if asking else None

    def report(self, actor: int, score: Score) -> None:
        """Take an actor's score so far in its share of an evaluation."""
        with self._lock:
            self._replay.note_score(actor, score)
            self._coordinator.orders.report(actor, score)
            self._serve()

    def discard(self, payload: bytes) -> None:
        """Receive a payload and do nothing with it, so that the caller can time the network."""

    # The learner's calls.

    def draw(self, message: object) -> object:
        """Take any `Feedback` from the learner, and reply with a batch once there is one."""
        index, feedback = unpack(message)
        with self._lock:
            for due in self._coordinator.publish(feedback) if feedback else ():
                if due.errors is not None:
                    self._replay.settle(due.errors)
            self._draws[index] = request = Request()
            self._serve()
        return request.reply()

    def evaluate(self, order: object) -> object:
        """Share an evaluation `Order` among the actors, and reply as `score` does."""
        with self._lock:
            self._coordinator.orders.begin(unpack(order))
            self._serve()
        return self.score()

    def score(self) -> object:
        """Wait up to half a second for the evaluation.

        Reply with its score, and whether it ended.
        """
        orders = self._coordinator.orders
        orders.done.wait(_SCORE_SECONDS)
        with self._lock:
            return pack((orders.score(), orders.done.is_set()))

    def snapshot(self) -> Snapshot:
        with self._lock:
            return replace(self._replay.snapshot(), reported=dict(self._coordinator.reported))

    def show(self, state: LearnerState) -> None:
        """Take the learner's state between two updates, as during an evaluation."""
        with self._lock:
            if self._running and not self._coordinator.closed:
                self._coordinator.progress.update(state)

    def close(self, state: LearnerState) -> None:
        with self._lock:
            self._coordinator.close(state)
            self._serve()

    def _serve(self) -> None:
        """Answer the waiting requests that can now be answered: first batches, then permits."""
        if self._coordinator.closed:
            while self._draws:
                self._draws.popitem()[1].answer(None)
        while self._next_draw in self._draws and (draw := self._replay.draw()):
            self._draws.pop(self._next_draw).answer(draw)
            self._next_draw += 1
        self._coordinator.serve(self._replay)


def _actor_number(member: Member) -> int | None:
    return member.number if member.role == ACTORS.name else None
