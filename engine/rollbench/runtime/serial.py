"""Runs actors, replay and learner in turn in this process. A seed gives the same bits each time."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import cycle

from threadpoolctl import threadpool_limits

from rollbench.actors.collector import Collector
from rollbench.actors.evaluator import Evaluator
from rollbench.config.job import Job
from rollbench.core.data.batches import UpdateOutcome
from rollbench.core.data.evaluation import Order, Score
from rollbench.core.data.messages import Draw, Member, Snapshot
from rollbench.core.data.weights import Weights
from rollbench.core.errors import RunFailed, reporting_crashes
from rollbench.core.metrics.timers import Laps, PhaseTimer, Usage
from rollbench.core.process.watchdog import Watchdog
from rollbench.replay.replay import Replay
from rollbench.runtime.interface import ProgressCallback, account
from rollbench.runtime.learning import Figures, LearnerSession, Task, learn
from rollbench.runtime.progress import LearnerState, Progress
from rollbench.runtime.resources import describe_host, private_memory
from rollbench.runtime.roles import ACTORS, LEARNER, REPLAY, in_role_order
from rollbench.runtime.stalls import refuse_stalls
from rollbench.runtime.trials import Trial, TrialResult, run_trial

_WATCH_SECONDS = 0.5


class SerialRuntime:
    def __init__(self) -> None:
        self.laps: dict[Member, Laps] = {}

    def run(
        self,
        job: Job,
        task: Task[Figures],
        watch: ProgressCallback,
        watchdog: Watchdog | None = None,
    ) -> Figures:
        watchdog = watchdog or Watchdog(job.step_timeout)
        with reporting_crashes("the run"), watchdog, threadpool_limits(1, user_api="blas"):
            with in_this_process(job, watchdog, watch) as (run, source):
                stalled_building = watchdog.stalled
                try:
                    with job.instrumented("process"):
                        figures, ledger = learn(run, task)
                except KeyboardInterrupt:
                    self.laps = _laps(run, source)
                    raise
                memory = {"process": private_memory()}
            ledger += source.replay.ledger({each.actor: each.sizes for each in source.collectors})
        if job.trace:
            self.laps = _laps(run, source)
        stalls = {"the process": watchdog.stalled - stalled_building}
        return account(figures, ledger, memory, stalls, env_memory=source.collectors[0].env_memory)

    def trial(self, job: Job, make: Callable[[], Trial[TrialResult]]) -> list[TrialResult]:
        results, watchdog, began = [], Watchdog(job.step_timeout), time.monotonic()
        with reporting_crashes("the env"), watchdog, threadpool_limits(1, user_api="blas"):
            for actor in range(job.actors):
                with watchdog.building(job.collector.envs):
                    collector = job.build_collector(actor)
                results.append(run_trial(make(), collector, job, watchdog))
        refuse_stalls({"the process": watchdog.stalled}, time.monotonic() - began)
        return results

    def link(self, actors: int) -> None:
        return None


@contextmanager
def in_this_process(
    job: Job, watchdog: Watchdog, watch: ProgressCallback = lambda progress: None
) -> Iterator[tuple[LearnerSession, "SerialSource"]]:
    """Build a job's learner, replay and collectors in this process, and close the envs after."""
    with watchdog.loading():
        learner, replay, envs = job.build_learner(), job.build_replay(), job.collector.envs
    with ExitStack() as stack:
        collectors = []
        for actor in range(job.actors):
            with watchdog.building(envs):
                collectors.append(job.build_collector(actor))
            stack.callback(watchdog.close, collectors[-1].close, envs)
        source = SerialSource(
            collectors, replay, learner.weights(), watch, watchdog, job.save_replay
        )
        yield LearnerSession(job, learner, source, job.traced(source.timer), watchdog), source


class SerialSource:
    """Supplies the learner by collecting rollouts on demand, just enough for each batch."""

    parallel = False

    def __init__(
        self,
        collectors: list[Collector],
        replay: Replay,
        weights: Weights,
        watch: ProgressCallback,
        watchdog: Watchdog,
        save_table: bool,
    ) -> None:
        self.collectors, self.replay = collectors, replay
        self.host, self.timer = describe_host("127.0.0.1"), PhaseTimer()
        for collector in collectors:
            replay.join(collector.actor, self.host)
        self._turns = cycle(collectors)
        self._evaluators = [Evaluator(collector, watchdog) for collector in collectors]
        self._weights, self._watch, self._watchdog = weights, watch, watchdog
        self._save_table = save_table
        self._state = LearnerState()
        self.between_steps: Callable[[], object] = lambda: None
        self._watched = self._began = self.timer.clock()

    def ready(self) -> bool:
        return False

    def take(self) -> tuple[Draw, bool]:
        self.timer.lap("transport")
        waited = False
        while (draw := self.replay.draw()) is None:
            self._collect(next(self._turns))
            waited = True
        self.timer.lap("blocked")
        return draw, waited

    def settle(self, outcome: UpdateOutcome, state: LearnerState) -> None:
        self._weights, self._state = outcome.weights, replace(state, checkpoint=None)
        self.replay.settle(outcome.errors)
        if state.checkpoint:
            self.show(state)
        self.timer.lap("blocked")

    def evaluate(self, order: Order) -> Iterator[Score]:
        scores: list[Score] = []
        shares = order.shares(len(self._evaluators))
        for actor, share in enumerate(shares):
            for score in self._evaluators[actor].carry_out(share):
                yield Score.join([*scores, score])
            self.replay.note_score(actor, score)
            scores.append(score)

    def snapshot(self) -> Callable[[], Snapshot]:
        taken = self.replay.snapshot()
        latest = {actor: _without_cpu(usage) for actor, usage in taken.latest.items()}
        previous = {actor: _without_cpu(usage) for actor, usage in taken.previous.items()}
        return lambda: replace(
            taken, latest=latest, previous=previous, replay=_without_cpu(taken.replay)
        )

    def close(self, state: LearnerState) -> int:
        self.show(state)
        return 0

    def show(self, state: LearnerState) -> None:
        state = state.with_table(self.replay) if self._save_table else state
        self._watch(Progress.of(self.replay, state, None, self._watchdog.stalled))

    def _collect(self, collector: Collector) -> None:
        if not self.replay.reserve(collector.actor):
            raise RunFailed(
                "the replay is stuck: it has too few samples for a batch, and no room for more"
            )
        with self._watchdog.stepping(lambda: collector.stepped):
            collector.timer.lap("blocked")
            collector.policy.load(self._weights)
            hand_off = collector.collect(self._after_step, self.replay.table.wanted())
        self.replay.receive(hand_off)

    def _after_step(self) -> bool:
        self.between_steps()
        now = self.timer.clock()
        if now - self._watched > _WATCH_SECONDS:
            self._watched = now
            stepped = sum(collector.stepped for collector in self.collectors)
            pace = stepped / (now - self._began) / len(self.collectors)
            self._watch(Progress.of(self.replay, self._state, pace))
        return True


def _laps(run: LearnerSession, source: SerialSource) -> dict[Member, Laps]:
    timers = {ACTORS.member(each.actor): each.timer for each in source.collectors}
    timers |= {REPLAY.member(): source.replay.timer, LEARNER.member(): run.timer}
    return in_role_order({member: timer.laps() for member, timer in timers.items()})


def _without_cpu(usage: Usage) -> Usage:
    """Clear a role's CPU time. All roles share one process, whose time the learner reports."""
    return replace(usage, cpu=0.0, starved=0.0)
