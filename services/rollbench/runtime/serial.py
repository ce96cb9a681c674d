"""The whole pipeline in this process, taking turns: repeatable bit for bit for a seed."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import cycle

from threadpoolctl import threadpool_limits

from rollbench.actors.collector import Collector
from rollbench.core.batches import Outcome
from rollbench.core.errors import RunFailed
from rollbench.core.messages import Draw, Host, Snapshot
from rollbench.core.timers import PhaseTimer, Usage
from rollbench.core.weights import Weights
from rollbench.replay.hub import Hub
from rollbench.runtime.interface import Watcher, account, explained
from rollbench.runtime.job import Job
from rollbench.runtime.learning import Figures, Run, Task, learn
from rollbench.runtime.progress import LearnerState, Progress
from rollbench.runtime.resources import private_memory, usable_cores

_WATCH_SECONDS = 0.5


class SerialRuntime:
    def __init__(self, watchdog: Callable[[bool], None] = lambda armed: None) -> None:
        """`watchdog` gets True as envs begin to run and while they move, and False as they stop."""
        self._watchdog = watchdog

    def run(self, job: Job, task: Task[Figures], watch: Watcher) -> Figures:
        with explained("the run"), ExitStack() as stack:
            stack.enter_context(threadpool_limits(1, user_api="blas"))
            learner, hub = job.build_learner(), job.build_hub()
            self._watchdog(True)
            collectors = [
                stack.enter_context(closing(job.build_collector(actor)))
                for actor in range(job.actors)
            ]
            timer = PhaseTimer()
            supply = _InTurn(collectors, hub, learner.weights(), timer, watch, self._watchdog)
            with job.instrumented("process"):
                figures, ledger = learn(Run(job, learner, supply, timer), task)
            ledger += hub.ledger({collector.actor: collector.sizes for collector in collectors})
            memory = {"process": private_memory()}
        return account(figures, ledger, memory)


class _InTurn:
    """Collects just enough for the next batch, when it is asked for."""

    parallel = False

    def __init__(
        self,
        collectors: list[Collector],
        hub: Hub,
        weights: Weights,
        timer: PhaseTimer,
        watch: Watcher,
        watchdog: Callable[[bool], None],
    ) -> None:
        self._watchdog = watchdog
        self.host = Host("127.0.0.1", usable_cores())
        for collector in collectors:
            hub.join(collector.actor, self.host)
        self._collectors = collectors
        self._turns = cycle(collectors)
        self._hub = hub
        self._weights = weights
        self._timer = timer
        self._watch = watch
        self._state = LearnerState()
        self._watched = self._began = timer.clock()

    def ready(self) -> bool:
        return False

    def take(self) -> tuple[Draw, bool]:
        self._timer.lap("transport")
        self._watchdog(True)
        waited = False
        while (draw := self._hub.draw()) is None:
            collector, waited = next(self._turns), True
            if not self._hub.reserve(collector.actor):
                raise RunFailed("the table can neither be drawn from nor added to")
            collector.timer.lap("blocked")
            collector.policy.load(self._weights)
            self._hub.receive(collector.collect(self._after_step, self._hub.table.wanted()))
        self._watchdog(False)
        self._timer.lap("blocked")
        return draw, waited

    def settle(self, outcome: Outcome, state: LearnerState) -> None:
        self._weights, self._state = outcome.weights, replace(state, checkpoint=None)
        if state.checkpoint:
            self._watch(Progress.of(self._hub, state, None))
        self._hub.settle(outcome.errors)
        self._timer.lap("blocked")

    def snapshot(self) -> Callable[[], Snapshot]:
        taken = self._hub.snapshot()
        latest = {actor: _without_cpu(usage) for actor, usage in taken.latest.items()}
        previous = {actor: _without_cpu(usage) for actor, usage in taken.previous.items()}
        return lambda: replace(
            taken, latest=latest, previous=previous, replay=_without_cpu(taken.replay)
        )

    def close(self, state: LearnerState) -> int:
        self._watch(Progress.of(self._hub, state, None))
        self._watchdog(True)  # the envs are about to be closed
        return 0

    def _after_step(self) -> bool:
        now = self._timer.clock()
        if now - self._watched > _WATCH_SECONDS:
            self._watched = now
            self._watchdog(True)
            stepped = sum(collector.stepped for collector in self._collectors)
            pace = stepped / (now - self._began) / len(self._collectors)
            self._watch(Progress.of(self._hub, self._state, pace))
        return True


def _without_cpu(usage: Usage) -> Usage:
    """The one process's CPU time is counted once, under the learner."""
    return replace(usage, cpu=0.0, starved=0.0)
