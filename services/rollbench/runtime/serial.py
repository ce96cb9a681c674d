"""The whole pipeline in this process, taking turns: repeatable bit for bit for a seed."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import cycle

from threadpoolctl import threadpool_limits

from rollbench.actors.collector import Collector
from rollbench.core.batches import Outcome
from rollbench.core.errors import RunFailed
from rollbench.core.messages import Draw, Snapshot
from rollbench.core.timers import PhaseTimer, Usage
from rollbench.core.weights import Weights
from rollbench.replay.hub import Hub
from rollbench.runtime.interface import Watcher, account, explained
from rollbench.runtime.job import Job
from rollbench.runtime.learning import Figures, Progress, Run, Task, learn
from rollbench.runtime.resources import private_memory

_WATCH_SECONDS = 0.5


class SerialRuntime:
    def run(self, job: Job, task: Task[Figures], watch: Watcher) -> Figures:
        with explained("the run"), ExitStack() as stack:
            stack.enter_context(threadpool_limits(1, user_api="blas"))
            learner, hub = job.build_learner(), job.build_hub()
            collectors = [
                stack.enter_context(closing(job.build_collector(actor)))
                for actor in range(job.actors)
            ]
            timer = PhaseTimer()
            supply = _InTurn(collectors, hub, learner.weights(), timer, watch)
            figures, ledger = learn(Run(job, learner, supply, timer), task)
            sizes = [collector.sizes for collector in collectors]
            memory = {"process": private_memory()}
        return account(figures, ledger + hub.table.ledger(), sizes, hub.received, memory)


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
    ) -> None:
        self._turns = cycle(collectors)
        self._hub = hub
        self._weights = weights
        self._timer = timer
        self._watch = watch
        self._progress = Progress()
        self._watched = self._began = timer.clock()
        self._envs = collectors[0].envs

    def ready(self) -> bool:
        return False

    def take(self) -> tuple[Draw, bool]:
        self._timer.lap("transport")
        waited = False
        while (draw := self._hub.draw()) is None:
            if not self._hub.table.reserve():
                raise RunFailed("the table can neither be drawn from nor added to")
            collector, waited = next(self._turns), True
            collector.timer.lap("blocked")
            collector.policy.load(self._weights)
            self._began = self._timer.clock()
            self._hub.receive(collector.collect(self._after_step))
        self._timer.lap("blocked")
        return draw, waited

    def settle(self, outcome: Outcome, progress: Progress) -> None:
        self._weights, self._progress = outcome.weights, progress
        self._hub.settle(outcome.errors)
        self._timer.lap("blocked")

    def snapshot(self) -> Callable[[], Snapshot]:
        taken = self._hub.snapshot()
        latest = {actor: _without_cpu(usage) for actor, usage in taken.latest.items()}
        previous = {actor: _without_cpu(usage) for actor, usage in taken.previous.items()}
        return lambda: Snapshot(latest, previous, _without_cpu(taken.replay), taken.episodes)

    def close(self) -> int:
        return 0

    def _after_step(self, steps: int) -> bool:
        now = self._timer.clock()
        if now - self._watched > _WATCH_SECONDS:
            self._watched = now
            self._watch(
                replace(self._progress, actor_pace=steps * self._envs / (now - self._began))
            )
        return True


def _without_cpu(usage: Usage) -> Usage:
    """The one process's CPU time is counted once, under the learner."""
    return replace(usage, cpu=0.0, starved=0.0)
