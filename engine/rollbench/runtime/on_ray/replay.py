"""The replay's Ray actor. It also relays weights and progress, so one call serves a rollout."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from rollbench.config.job import Job
from rollbench.core.data.evaluation import Score
from rollbench.core.data.messages import HandOff, Host, Snapshot
from rollbench.core.errors import reporting_crashes
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime.on_ray.beats import Beat
from rollbench.runtime.on_ray.membership import Membership
from rollbench.runtime.on_ray.orders import OrderRelay
from rollbench.runtime.on_ray.process import Role
from rollbench.runtime.on_ray.protocol import ProcessHealth, Reply, pack, unpack
from rollbench.runtime.on_ray.relays import ProgressRelay, Status, WeightsRelay
from rollbench.runtime.on_ray.requests import Request, Requests
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.resources import private_memory

_SCORE_SECONDS = 0.5  # the longest that the learner waits to hear how an evaluation is going


def replay_options(actors: int) -> dict[str, Any]:
    """Ray's options for a replay that serves up to this many actors."""
    return {
        # Each actor and the learner keep at most three calls waiting. Four more serve the rest.
        "max_concurrency": 3 * (actors + 1) + 4,
        # Or each thread would keep a heap of its own, as large as the batches that it has seen.
        "runtime_env": {"env_vars": {"MALLOC_ARENA_MAX": "1"}},
    }


class ReplayActor(Role):
    """Calls run on threads, which cost Ray a third less than coroutines, and take turns."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._beats: list[Beat] = []
        self._running = False

    def discard(self, payload: bytes) -> None:
        """For measuring the network."""

    def prepare(self, job: Job) -> None:
        with self._turn, reporting_crashes("the replay"):
            self._replay = job.build_replay()
            self._requests, self._members, self._orders = Requests(), Membership(), OrderRelay()
            self._weights, self._progress = WeightsRelay(), ProgressRelay(job.save_replay)
            self._closed = False

    def begin(self, step_timeout: float) -> None:
        """The other roles are ready too, so a stall would now spoil the run."""
        with self._turn:
            self._watchdog, self._running = Watchdog(step_timeout).__enter__(), True

    def join_until_stopped(self, actor: int, host: Host) -> None:
        """Returns when the actor should stop, even in the middle of a rollout."""
        with self._turn:
            if self._closed or actor in self._members.gone:
                return
            self._replay.join(actor, host)
            dismissed = self._members.join(actor)
            self._serve()
        dismissed.wait()

    def exchange(self, message: object) -> object:
        """Take a rollout and, if asked, reply with a `RolloutPermit` or an `Assignment`."""
        hand_off: HandOff | None
        actor, hand_off, version, asking = unpack(message)
        request = Request(actor, version)
        with self._turn:
            if actor in self._members.gone:
                return Reply(None, 0.0)
            if hand_off is not None:
                self._replay.receive(hand_off)
                self._progress.actor_pace = hand_off.usage.samples / hand_off.usage.busy
            if asking:
                self._requests.permits.append(request)
            self._serve()
        return request.reply() if asking else None

    def beat(self, beat: Beat) -> None:
        with self._turn:
            self._beats.append(beat)
            if self._running:
                self._progress.actor_pace = self._progress.actor_pace or beat.pace

    def forget(self, actor: int) -> int:
        """The actor is dead. Returns the number of rollouts that it still owed."""
        with self._turn:
            self._members.remove(actor)
            self._requests.refuse(actor)
            self._orders.forget(actor)
            owed = self._replay.forget(actor)
            self._serve()
        return owed

    def draw(self, message: object) -> object:
        """Take any `Feedback`, and reply with a `Draw` once there is one."""
        index, feedback = unpack(message)
        with self._turn:
            for due in self._weights.receive(feedback) if feedback and not self._closed else ():
                self._progress.update(due.state)
                if due.errors is not None:
                    self._replay.settle(due.errors)
            self._requests.draws[index] = request = Request()
            self._serve()
        return request.reply()

    def evaluate(self, order: object) -> object:
        """Gives the actors an evaluation `Order`, and replies as `score` does."""
        with self._turn:
            self._orders.begin(unpack(order))
            self._serve()
        return self.score()

    def score(self) -> object:
        """The order's `Score` and whether it is complete, once it is or after half a second."""
        self._orders.done.wait(_SCORE_SECONDS)
        with self._turn:
            return pack((self._orders.score(), self._orders.done.is_set()))

    def report(self, actor: int, score: Score) -> None:
        with self._turn:
            self._replay.note_score(actor, score)
            self._orders.report(actor, score)
            self._serve()

    def snapshot(self) -> Snapshot:
        with self._turn:
            return self._replay.snapshot()

    def status(self) -> object:
        with self._turn:
            beats, self._beats = self._beats, []
            if not self._running:
                return pack(Status(beats))
            progress = self._progress.read(self._replay, self._watchdog.stalled)
            return pack(Status(beats, progress, self._members.ages(), self._closed))

    def show(self, state: LearnerState) -> None:
        with self._turn:
            if not self._closed:
                self._progress.update(state)

    def close(self, state: LearnerState) -> None:
        with self._turn:
            self._closed = True
            self._progress.update(state)
            self._members.dismiss_all()
            self._serve()

    def finish(self, sizes: Mapping[int, Sequence[int]]) -> tuple[Ledger, ProcessHealth]:
        """Also frees the table."""
        with self._turn:
            self._watchdog.__exit__(None, None, None)
            condition = ProcessHealth(
                private_memory(), self._watchdog.stalled, self._replay.timer.laps()
            )
            counts = self._replay.ledger(sizes), condition
            self._running = False
            del self._replay, self._weights
        return counts

    def _serve(self) -> None:
        if self._closed:
            self._requests.refuse_all()
        else:
            self._orders.deal(self._members)
            self._requests.serve(self._replay, self._weights, self._orders)
