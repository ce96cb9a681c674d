"""The workers that train: the learner of a run, and the single-process baseline."""

import importlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import ray

from rollbench.config.job import Job
from rollbench.core.data.batches import UpdateOutcome
from rollbench.core.data.evaluation import Order, Score
from rollbench.core.data.messages import Draw, Member, Snapshot
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Laps, PhaseTimer
from rollbench.runtime.learning import Figures, LearnerSession, Task, learn
from rollbench.runtime.on_ray.beats import CoordinatorChannel
from rollbench.runtime.on_ray.coordinator.relays import Feedback
from rollbench.runtime.on_ray.process import RoleWorker, Variables, this_host
from rollbench.runtime.on_ray.protocol import FinalReport, WeightsRef, await_reply, pack, unpack
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.serial import SerialRuntime

_WAITED_SECONDS = 1e-3  # fetching a reply that is already here takes less


class _Closed(Exception):
    """The run was closed while the learner waited for a batch."""


class _WithTorch(RoleWorker):
    def set_up(self, variables: Variables) -> None:
        super().set_up(variables)
        importlib.import_module("rollbench.learner.compute.build")


class BaselineActor(_WithTorch):
    def run(
        self, channel: CoordinatorChannel, job: Job, task: Task[Figures]
    ) -> tuple[Figures, dict[Member, Laps]]:
        serial = SerialRuntime()
        with channel.beating() as watchdog:
            return serial.run(job, task, lambda progress: None, watchdog), serial.laps


class LearnerActor(_WithTorch):
    def prepare(self, channel: CoordinatorChannel, job: Job, slot: int) -> None:
        with channel.watching() as watchdog, watchdog.loading():
            self._learner, self._job = job.build_learner(), job

    def run(self, channel: CoordinatorChannel, task: Task[Figures]) -> FinalReport:
        """Train until the task is done. The report's result is the task's figures.

        The result is None if the driver closed the run first, as it does at Ctrl-C.
        """
        figures, ledger = None, Ledger()
        learner, job = self._learner, self._job
        del self._learner, self._job
        with channel.watching() as watchdog, job.instrumented("learner"):
            timer = job.traced(PhaseTimer())
            source = _PrefetchingSource(channel.coordinator, job.actors, learner.weights(), timer)
            with suppress(_Closed):
                figures, ledger = learn(LearnerSession(job, learner, source, timer, watchdog), task)
        return FinalReport.of(watchdog, timer, figures, ledger)


class _PrefetchingSource:
    """Fetches the learner's batches from the replay, always one ahead of the batch in training.

    Each request also carries the previous update's weights and priorities, so an update costs one
    Ray call.
    """

    parallel = True

    def __init__(self, replay: Any, actors: int, weights: Weights, timer: PhaseTimer) -> None:
        self.host = this_host()
        self._replay = replay
        self._actors = actors
        self._timer = timer
        self._requests = 0
        self._replies: deque[Any] = deque()
        self._request(Feedback(WeightsRef.wrap(weights, actors), None, LearnerState()))
        self._request(None)

    def ready(self) -> bool:
        return bool(ray.wait([self._replies[0]], timeout=0)[0])

    def take(self) -> tuple[Draw, bool]:
        draw, blocked = await_reply(self._replies.popleft(), self._timer)
        if draw is None:
            raise _Closed
        return draw, blocked > _WAITED_SECONDS

    def settle(self, outcome: UpdateOutcome, state: LearnerState) -> None:
        weights = WeightsRef.wrap(outcome.weights, self._actors)
        self._request(Feedback(weights, outcome.errors, state))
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
        ray.get(self._replay.close.remote(state))
        draws = [unpack(reply).value for reply in ray.get(list(self._replies))]
        return sum(draw.stats.first_uses for draw in draws if draw)

    def _request(self, feedback: Feedback | None) -> None:
        message = self._requests, feedback
        stored = feedback and feedback.weights.stored
        self._replies.append(self._replay.draw.remote(message if stored else pack(message)))
        self._requests += 1
