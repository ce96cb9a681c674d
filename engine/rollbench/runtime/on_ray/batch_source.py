"""Fetches the learner's batches from the replay, and sends back its weights and priorities."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import ray

from rollbench.config.job import Job
from rollbench.core.data.batches import UpdateOutcome
from rollbench.core.data.evaluation import Order, Score
from rollbench.core.data.messages import BatchStats, Draw, Snapshot
from rollbench.core.data.spaces import Floats
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.runtime.calls.caller import PendingCall
from rollbench.runtime.calls.requests import Reply
from rollbench.runtime.calls.shared_memory import SharedMemory
from rollbench.runtime.on_ray.beats import CoordinatorChannel
from rollbench.runtime.on_ray.coordinator.relays import Feedback
from rollbench.runtime.on_ray.process import this_host
from rollbench.runtime.on_ray.protocol import await_reply, pack, unpack
from rollbench.runtime.on_ray.shard_callers import ShardCallers
from rollbench.runtime.progress import LearnerState

_WAITED_SECONDS = 1e-3  # fetching a reply that is already here takes less


class RunClosed(Exception):
    """The run was closed while the learner waited for a batch."""


class PrefetchingSource:
    """A `BatchSource` that is always one batch ahead of the one in training.

    Each request also carries the previous update's weights and priorities, so an update costs one
    call.
    """

    parallel = True

    def __init__(self, channel: CoordinatorChannel, timer: PhaseTimer) -> None:
        self.host = this_host()
        self._replay, self._timer = channel.coordinator, timer
        self._memory = SharedMemory()
        self._caller = channel.connect(self._memory)
        self._requests = 0
        self._replies: deque[PendingCall] = deque()

    def begin(self, weights: Weights) -> None:
        """Publish the initial weights, and ask for the first two batches."""
        self._request(Feedback(weights, None, LearnerState()))
        self._request(None)

    def ready(self) -> bool:
        return self._replies[0].wait(0)

    def take(self) -> tuple[Draw, bool]:
        draw, blocked = await_reply(self._replies.popleft(), self._timer)
        if draw is None:
            raise RunClosed
        return draw, blocked > _WAITED_SECONDS

    def settle(self, outcome: UpdateOutcome, state: LearnerState) -> None:
        self._request(Feedback(outcome.weights, outcome.errors, self._without_checkpoint(state)))
        self._timer.lap("transport")

    def show(self, state: LearnerState) -> None:
        self._replay.show.remote(state)

    def evaluate(self, order: Order) -> Iterator[Score]:
        score, done = unpack(ray.get(self._replay.evaluate.remote(pack(order))))
        while not done:
            yield score
            score, done = unpack(ray.get(self._replay.score.remote()))
        yield score

    def snapshot(self) -> Callable[[], Snapshot]:
        pending = self._replay.snapshot.remote()
        return lambda: ray.get(pending)

    def close(self, state: LearnerState) -> int:
        ray.get(self._replay.close.remote(self._with_table(state)))
        draws = [pending.reply().value for pending in self._replies]
        return sum(draw.stats.first_uses for draw in draws if draw)

    def disconnect(self) -> None:
        self._caller.close()

    def _with_table(self, state: LearnerState) -> LearnerState:
        """Add the replay's contents to a checkpoint, if only the learner can collect them."""
        return state

    def _without_checkpoint(self, state: LearnerState) -> LearnerState:
        """Send any checkpoint through Ray, so that it does not enlarge our shared memory."""
        if state.checkpoint is None:
            return state
        ray.get(self._replay.keep_checkpoint.remote(self._with_table(state).checkpoint))
        return replace(state, checkpoint=None)

    def _request(self, feedback: Feedback | None, taken_back: int | None = None) -> None:
        self._replies.append(self._caller.call("draw", self._requests, feedback, taken_back))
        self._requests += 1


class _Reading(NamedTuple):
    """A draw that the reader's thread is turning into a batch."""

    future: Future[Reply]

    def wait(self, seconds: float) -> bool:
        return bool(futures.wait([self.future], seconds).done)

    def reply(self) -> Reply:
        return self.future.result()


class ShardedSource(PrefetchingSource):
    """Collects each batch from the shards on a second thread, during the update before it."""

    def __init__(self, channel: CoordinatorChannel, timer: PhaseTimer, job: Job) -> None:
        super().__init__(channel, timer)
        self._shards = ShardCallers(channel, self._memory)
        self._reader = job.build_reader(self._shards.call)
        self._save_table = job.save_replay
        self._thread = ThreadPoolExecutor(1)
        self._draws_taken = 0

    def take(self) -> tuple[Draw, bool]:
        """Return the next batch. A draw that a lost shard has spoilt is taken back and replaced."""
        draw, waited = super().take()
        while draw.batch is None:
            self._request(None, taken_back=self._draws_taken)
            self._draws_taken += 1
            spoilt, (draw, _), waited = draw.stats, super().take(), True
            draw = replace(draw, stats=_with_admissions_of(spoilt, draw.stats))
        self._draws_taken += 1
        return draw, waited

    def disconnect(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._shards.close()
        super().disconnect()

    def _with_table(self, state: LearnerState) -> LearnerState:
        if state.checkpoint is None or not self._save_table:
            return state
        table = self._thread.submit(self._reader.state).result()
        return replace(state, checkpoint=replace(state.checkpoint, table=table))

    def _request(self, feedback: Feedback | None, taken_back: int | None = None) -> None:
        super()._request(feedback, taken_back)
        errors = feedback.errors if feedback else None
        self._replies[-1] = _Reading(self._thread.submit(self._read, self._replies[-1], errors))

    def _read(self, pending: PendingCall, errors: Floats | None) -> Reply:
        if errors is not None:
            self._reader.settle(errors)
        reply = pending.reply()
        if (draw := reply.value) is None:
            return reply
        return reply._replace(value=replace(draw, batch=self._reader.read(draw.batch)))


def _with_admissions_of(spoilt: BatchStats, stats: BatchStats) -> BatchStats:
    """Add the inserts that a spoilt off-policy draw reported to the statistics of the next draw.

    The samples of a spoilt on-policy draw return to the queue, and are counted when they are drawn.
    """
    if spoilt.first_uses:
        return stats
    return replace(
        stats,
        used=stats.used + spoilt.used,
        lag_sum=stats.lag_sum + spoilt.lag_sum,
        lag_max=max(stats.lag_max, spoilt.lag_max),
    )
