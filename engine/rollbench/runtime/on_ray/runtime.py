"""Drives the roles' Ray actors, which serve run after run. No sample passes through here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from rollbench.config.job import Job, without_table
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.metrics.survey import Link
from rollbench.core.metrics.timers import Laps
from rollbench.runtime.interface import Watcher, account, by_role
from rollbench.runtime.learning import Figures, Task
from rollbench.runtime.on_ray.actor import CollectorActor
from rollbench.runtime.on_ray.beats import silence_allowed
from rollbench.runtime.on_ray.learner import BaselineActor, LearnerActor
from rollbench.runtime.on_ray.link import measure_link
from rollbench.runtime.on_ray.monitor import Monitor
from rollbench.runtime.on_ray.placement import Placement, RoleActor
from rollbench.runtime.on_ray.replay import ReplayActor, replay_options
from rollbench.runtime.on_ray.supervision import Supervisor, prepare_actors
from rollbench.runtime.stalls import RoleLost, Stalled, refuse_stalls
from rollbench.runtime.trials import Finding, Trial

_LINK_TIMEOUT = 60.0


class RayRuntime:
    """Actors beyond a job's count sit idle, with their envs closed."""

    def __init__(self, placement: Placement) -> None:
        self.laps: dict[str, Laps] = {}
        self._placement = placement
        self._waiter = placement.waiter
        # Each of the first three holds one process, or none until it is next needed.
        self._learner: list[RoleActor] = []
        self._replay: list[RoleActor] = []
        self._baseline: list[RoleActor] = []
        self._pool: list[RoleActor] = []
        self._most_actors = 0  # that the replay has threads for

    def start(self, actors: int, baseline: bool = False) -> None:
        """Have at least this many actors up, the learner and the replay, and maybe the baseline."""
        placement = self._placement
        with self._replacing(self._learner, self._replay, self._baseline, self._pool):
            placement.wait_for_learners_node(actors)
            if baseline and not self._baseline:
                self._baseline.append(placement.beside_learner(BaselineActor, gpu=True))
            if not self._learner:
                self._learner.append(placement.beside_learner(LearnerActor, gpu=True))
            if actors > self._most_actors:
                self._most_actors = actors
                self._end(self._replay)
            if not self._replay:
                options = replay_options(self._most_actors)
                self._replay.append(placement.beside_learner(ReplayActor, **options))
            self._pool += [placement.actor(CollectorActor) for _ in range(len(self._pool), actors)]
            placement.wait(self._learner + self._replay + self._baseline + self._pool, actors)

    def run(self, job: Job, task: Task[Figures], watch: Watcher) -> Figures:
        if job.sizing.backend == "serial":
            return self._run_serial(job, task)
        monitor = self._monitor(job.actors, job.step_timeout)
        whole, job = job, without_table(job)
        supervisor = Supervisor(job, self._placement, self._pool, monitor)
        learner = partial(monitor.call, "the learner", self._learner[0])
        try:
            with self._replacing(self._learner, self._replay, self._pool):
                # Everything is built and warm before the first step, so no backlog piles up.
                preparing = learner("prepare", job)
                supervisor.prepare()
                monitor.replay("prepare", whole, building=True)
                monitor.settle([preparing])
                supervisor.wait_until_prepared()
                monitor.replay("begin", job.step_timeout)
                before = self._waiter.ray_stalled
                learning = learner("run", job, task)
                try:
                    learned = supervisor.run(learning, watch)
                except KeyboardInterrupt:
                    if job.trace:
                        with suppress(RunFailed):  # the signal may have reached Ray too
                            self.laps = supervisor.stop_for_laps(learning)
                    raise
                ledger, replay = monitor.replay("finish", supervisor.sizes)
        except RoleLost as error:
            raise RoleLost(str(error), supervisor.faults) from None
        figures: Figures = learned[0]
        _, learner_ledger, condition = learned
        self.laps = by_role(supervisor.laps, replay.laps, condition.laps) or self.laps
        memory = {"actor": supervisor.memory, "replay": replay.memory, "learner": condition.memory}
        stalls = {"the learner": condition.stalled, "the replay": replay.stalled}
        stalls |= supervisor.stalls
        if ray_stalled := self._waiter.ray_stalled - before:
            stalls["Ray"] = ray_stalled
        return account(figures, ledger + learner_ledger, memory, stalls, supervisor.faults)

    def _run_serial(self, job: Job, task: Task[Figures]) -> Figures:
        """In the baseline's process, which reports no progress."""
        monitor = self._monitor(0, job.step_timeout, baseline=True)
        with self._replacing(self._baseline):
            call = monitor.call("the baseline", self._baseline[0], "run", job, task)
            done: tuple[Figures, dict[str, Laps]] = monitor.results([call])[0]
        self.laps = done[1] or self.laps
        return done[0]

    def trial(self, job: Job, make: Callable[[], Trial[Finding]]) -> list[Finding]:
        monitor = self._monitor(job.actors, job.step_timeout)
        with self._replacing(self._pool):
            monitor.settle(prepared := prepare_actors(monitor, job, self._pool))
            trial, began = make(), self._waiter.now
            calls = [monitor.call(each.role, each.worker, "trial", trial) for each in prepared]
            findings, stalls = zip(*monitor.results(calls), strict=True)
        roles = (call.role for call in calls)
        refuse_stalls(dict(zip(roles, stalls, strict=True)), self._waiter.now - began)
        return list(findings)

    def link(self, actors: int) -> Link | None:
        monitor = self._monitor(actors, _LINK_TIMEOUT)
        with self._replacing(self._pool):
            return measure_link(monitor, self._pool[:actors], self._replay[0])

    def _monitor(self, actors: int, step_timeout: float, baseline: bool = False) -> Monitor:
        """Over processes that all answer. Any that died or stalled while idle are replaced."""
        groups, waiter = (self._learner, self._replay, self._baseline, self._pool), self._waiter
        workers = [worker for group in groups for worker in group]
        pings = waiter.ask(lambda: [worker.handle.host.remote().future() for worker in workers])
        deadline = waiter.now + silence_allowed(step_timeout)
        while waiting := [ping for ping in pings if not ping.done()]:
            if not waiter.wait(waiting, deadline - waiter.now):
                break
        lost = [w for w, p in zip(workers, pings, strict=True) if not p.done() or p.exception()]
        self._placement.end(lost)
        for group in groups:
            group[:] = [worker for worker in group if worker not in lost]
        self.start(actors, baseline)
        return Monitor(waiter, self._replay[0], step_timeout)

    def _end(self, *groups: list[RoleActor]) -> None:
        workers = [worker for group in groups for worker in group]
        for group in groups:
            group.clear()
        self._placement.end(workers)

    @contextmanager
    def _replacing(self, *groups: list[RoleActor]) -> Iterator[None]:
        """After a failure nothing can be trusted to have stopped, so the next run starts afresh."""
        try:
            yield
        except Stalled:  # it ran to its end
            raise
        except (BadInput, RunFailed):
            self._end(*groups)  # raises `RayFailed` if that was the cause
            raise
