"""The whole pipeline in this process, taking turns: repeatable bit for bit for a seed."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle

from threadpoolctl import threadpool_limits

from rollbench.actors.collector import Collector
from rollbench.config.job import Job
from rollbench.core.batches import Outcome
from rollbench.core.errors import RunFailed
from rollbench.core.messages import Draw, Snapshot
from rollbench.core.timers import PhaseTimer, Usage
from rollbench.core.watchdog import Watchdog
from rollbench.core.weights import Weights
from rollbench.replay.hub import Hub
from rollbench.runtime.interface import Watcher, account, explained
from rollbench.runtime.learning import Figures, Run, Task, learn
from rollbench.runtime.progress import LearnerState, Progress
from rollbench.runtime.resources import describe_host, private_memory
from rollbench.runtime.trials import Finding, Trial, run_trial

_WATCH_SECONDS = 0.5


class SerialRuntime:
    def __init__(self, expendable: bool = False) -> None:
        """An `expendable` process is ended if an env hangs and cannot be interrupted."""
        self._expendable = expendable

    def run(self, job: Job, task: Task[Figures], watch: Watcher) -> Figures:
        watchdog, envs = Watchdog(job.step_timeout, self._expendable), job.collector.envs
        with explained("the run"), watchdog, ExitStack() as stack:
            stack.enter_context(threadpool_limits(1, user_api="blas"))
            learner, hub = job.build_learner(), job.build_hub()
            collectors = []
            for actor in range(job.actors):
                with watchdog.building(envs):
                    collectors.append(job.build_collector(actor))
                stack.callback(watchdog.close, collectors[-1].close, envs)
            timer = PhaseTimer()
            source = _InTurn(collectors, hub, learner.weights(), timer, watch, watchdog)
            with job.instrumented("process"):
                figures, ledger = learn(Run(job, learner, source, timer, watchdog), task)
            ledger += hub.ledger({collector.actor: collector.sizes for collector in collectors})
            memory = {"process": private_memory()}
        return account(figures, ledger, memory)

    def trial(self, job: Job, make: Callable[[], Trial[Finding]]) -> list[Finding]:
        findings = []
        watchdog = Watchdog(job.step_timeout, self._expendable)
        with explained("the env"), watchdog, threadpool_limits(1, user_api="blas"):
            for actor in range(job.actors):
                with watchdog.building(job.collector.envs):
                    collector = job.build_collector(actor)
                findings.append(run_trial(make(), collector, job, watchdog))
        return findings

    def link(self, actors: int) -> None:
        return None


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
        watchdog: Watchdog,
    ) -> None:
        self._watchdog = watchdog
        self.host = describe_host("127.0.0.1")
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
        waited = False
        while (draw := self._hub.draw()) is None:
            self._collect(next(self._turns))
            waited = True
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
        return 0

    def _collect(self, collector: Collector) -> None:
        if not self._hub.reserve(collector.actor):
            raise RunFailed("the table can neither be drawn from nor added to")
        with self._watchdog.stepping(lambda: collector.stepped):
            collector.timer.lap("blocked")
            collector.policy.load(self._weights)
            hand_off = collector.collect(self._after_step, self._hub.table.wanted())
        self._hub.receive(hand_off)

    def _after_step(self) -> bool:
        now = self._timer.clock()
        if now - self._watched > _WATCH_SECONDS:
            self._watched = now
            stepped = sum(collector.stepped for collector in self._collectors)
            pace = stepped / (now - self._began) / len(self._collectors)
            self._watch(Progress.of(self._hub, self._state, pace))
        return True


def _without_cpu(usage: Usage) -> Usage:
    """The one process's CPU time is counted once, under the learner."""
    return replace(usage, cpu=0.0, starved=0.0)
