"""The Ray actor that hosts the replay and the coordinator.

They share a process so that one call can deliver a rollout and also fetch the next permit and the
newest weights. If the replay has shards, this process keeps the table, and they keep its samples.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from rollbench.config.job import Job
from rollbench.core.data.checkpoint import Checkpoint
from rollbench.core.data.evaluation import Score
from rollbench.core.data.messages import HandOff, Host, Member, Snapshot, UsageReport
from rollbench.core.data.weights import Weights
from rollbench.core.errors import reporting_crashes
from rollbench.core.process.watchdog import Watchdog
from rollbench.replay.shards.interface import ShardedTable
from rollbench.runtime.calls.requests import Reply, Request
from rollbench.runtime.calls.shared_memory import SharedMemory
from rollbench.runtime.on_ray.beats import Beat
from rollbench.runtime.on_ray.coordinator.coordinator import Coordinator, PermitRequest
from rollbench.runtime.on_ray.coordinator.membership import Directory
from rollbench.runtime.on_ray.coordinator.relays import Feedback, RunStatus
from rollbench.runtime.on_ray.protocol import (
    FinalReport,
    RolloutPermit,
    StoredWeights,
    is_worth_storing,
    pack,
    unpack,
)
from rollbench.runtime.on_ray.serving import ServingWorker, WorkerAddress
from rollbench.runtime.progress import LearnerState, Progress, ShardLoad
from rollbench.runtime.roles import ACTORS, REPLAY, SHARDS

_SCORE_SECONDS = 0.5  # the longest that the learner waits to hear how an evaluation is going


class ReplayActor(ServingWorker):
    """Serves the frequent calls through `handle`, and the others as plain Ray calls."""

    title = REPLAY.member().title

    @classmethod
    def ray_options(cls, processes: int) -> dict[str, Any]:
        # Each process keeps at most three calls waiting. Four more threads serve the rest.
        return {**super().ray_options(processes), "max_concurrency": 3 * processes + 4}

    def __init__(self) -> None:
        super().__init__()
        self._beats: list[Beat] = []
        self._running = False
        self._storing = threading.Lock()
        self._stored: StoredWeights | None = None

    def handle(self, request: Request, method: str, arguments: tuple[Any, ...]) -> None:
        if self._running:
            getattr(self, f"_{method}")(request, *arguments)
        else:
            request.answer(None)

    def for_ray(self, reply: Reply) -> object:
        """Replace large weights in a permit by a reference, which is made once for each version."""
        permit = reply.value
        weights = permit.weights if isinstance(permit, RolloutPermit) else None
        if not (isinstance(weights, Weights) and is_worth_storing(weights, self._actors)):
            return pack(reply)
        with self._storing:
            if self._stored is None or self._stored.version < weights.version:
                self._stored = StoredWeights.of(weights)
            return reply._replace(value=replace(permit, weights=self._stored))

    # The driver's calls.

    def prepare(self, job: Job) -> None:
        memory = SharedMemory()
        with self.lock, reporting_crashes(self.title):
            self._replay = job.build_replay(memory.empty)
            self._coordinator = Coordinator(job.sizing.inference != "central", bool(job.shards))
            self._save_table = job.save_replay and not job.shards
            self._actors, self._stored = job.actors, None
            self._draws: dict[int, Request] = {}  # by number, since Ray may reorder the calls
            self._next_draw = 0
        self._address = self.start_serving(memory)

    def begin(self, step_timeout: float) -> None:
        """Start watching this process for stalls, now that all roles are ready to run."""
        with self.lock:
            self._watchdog, self._running = Watchdog(step_timeout).__enter__(), True

    def status(self) -> object:
        """Reply to the driver's poll with the new heartbeats and the progress of the run."""
        with self.lock:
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
            progress = replace(progress, shards=self._shard_loads())
            return pack(RunStatus(beats, progress, coordinator.members.ages(), coordinator.closed))

    def forget(self, member: Member) -> int:
        """Remove a lost process, and return how many rollouts it had permits for but never sent."""
        with self.lock:
            self._coordinator.forget(member)
            if member.role == SHARDS.name:
                self._sharded_table.lose(member.number or 0)
            actor = _actor_number(member)
            owed = 0 if actor is None else self._replay.forget(actor)
            self._serve()
        return owed

    def finish(self, sizes: Mapping[int, Sequence[int]]) -> FinalReport:
        """Settle the ledger against the sizes of each actor's hand-offs, and free the table."""
        self.stop_serving()
        with self.lock:
            self._watchdog.__exit__(None, None, None)
            report = FinalReport.of(
                self._watchdog, self._replay.timer, ledger=self._replay.ledger(sizes)
            )
            self._running, self._stored = False, None
            del self._replay, self._coordinator
        return report

    # Calls that any role may make.

    def join_until_stopped(self, member: Member, host: Host, address: object) -> None:
        """Join the run. The call returns when the caller should stop, even in mid-rollout."""
        with self.lock:
            if (dismissed := self._coordinator.join(member, address)) is None:
                return
            if (actor := _actor_number(member)) is not None:
                self._replay.join(actor, host)
            self._serve()
        dismissed.wait()

    def address(self) -> WorkerAddress:
        return self._address

    def directory(self, role: str) -> Directory:
        with self.lock:
            return self._coordinator.members.directory(role, self._coordinator.closed)

    def beat(self, beat: Beat) -> None:
        with self.lock:
            self._beats.append(beat)
            if self._running:
                progress = self._coordinator.progress
                progress.actor_pace = progress.actor_pace or beat.pace

    def note_usage(self, member: Member, report: UsageReport) -> None:
        with self.lock:
            if self._running:
                self._coordinator.note_usage(member, report)

    def _report_usage(self, request: Request, member: Member, report: UsageReport) -> None:
        self._coordinator.note_usage(member, report)
        request.answer(None)

    # The actors' calls.

    def _exchange(
        self, request: Request, actor: int, hand_off: HandOff | None, version: int, asking: bool
    ) -> None:
        """Take an actor's rollout and, if asked, reply with a permit or with evaluation work."""
        if self._replay.has_forgotten(actor):
            request.answer(None)
            return
        if hand_off is not None:
            self._replay.receive(hand_off)
            self._coordinator.progress.actor_pace = hand_off.usage.samples / hand_off.usage.busy
        if asking:
            self._coordinator.ask_permit(PermitRequest(request, actor, version))
        else:
            request.answer(None)
        self._serve()

    def _newest_weights(self, request: Request) -> None:
        """Reply to an inference server with a permit that only carries the newest weights."""
        request.answer(RolloutPermit(self._coordinator.weights.latest, None))

    def report(self, actor: int, score: Score) -> None:
        """Take an actor's score so far in its share of an evaluation."""
        with self.lock:
            self._replay.note_score(actor, score)
            self._coordinator.orders.report(actor, score)
            self._serve()

    def discard(self, payload: bytes) -> None:
        """Receive a payload and do nothing with it, so that the caller can time the network."""

    # The learner's calls.

    def _draw(
        self, request: Request, number: int, feedback: Feedback | None, taken_back: int | None
    ) -> None:
        """Take any `Feedback` from the learner, and reply with a batch once there is one."""
        if taken_back is not None:
            self._sharded_table.take_back(taken_back)
        for due in self._coordinator.publish(feedback) if feedback else ():
            if due.errors is not None:
                self._replay.settle(due.errors)
        self._draws[number] = request
        self._serve()

    def keep_checkpoint(self, checkpoint: Checkpoint) -> None:
        with self.lock:
            self._coordinator.progress.keep(checkpoint)

    def evaluate(self, order: object) -> object:
        """Share an evaluation `Order` among the actors, and reply as `score` does."""
        with self.lock:
            self._coordinator.orders.begin(unpack(order))
            self._serve()
        return self.score()

    def score(self) -> object:
        """Wait up to half a second for the evaluation.

        Reply with its score, and whether it ended.
        """
        orders = self._coordinator.orders
        orders.done.wait(_SCORE_SECONDS)
        with self.lock:
            return pack((orders.score(), orders.done.is_set()))

    def snapshot(self) -> Snapshot:
        with self.lock:
            return replace(self._replay.snapshot(), reported=dict(self._coordinator.reported))

    def show(self, state: LearnerState) -> None:
        """Take the learner's state between two updates, as during an evaluation."""
        with self.lock:
            if self._running and not self._coordinator.closed:
                self._coordinator.progress.update(state)

    def close(self, state: LearnerState) -> None:
        with self.lock:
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

    @property
    def _sharded_table(self) -> ShardedTable:
        return cast(ShardedTable, self._replay.table)

    def _shard_loads(self) -> dict[int, ShardLoad]:
        live = self._coordinator.members.live(SHARDS.name)
        rows = self._sharded_table.rows_by_shard() if live else {}
        reports = {number: self._coordinator.reported.get(SHARDS.member(number)) for number in live}
        return {
            number: ShardLoad(rows.get(number, 0), SHARDS.busy_seconds(report.usage))
            for number, report in reports.items()
            if report
        }


def _actor_number(member: Member) -> int | None:
    return member.number if member.role == ACTORS.name else None
