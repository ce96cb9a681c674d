"""Drives the roles' Ray actors, which serve run after run. No sample passes through here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import ray
from ray.exceptions import RayError

from rollbench.config.job import Job
from rollbench.core.errors import ProcessDied, RunFailed
from rollbench.core.survey import Link
from rollbench.runtime.interface import Watcher, account
from rollbench.runtime.learning import Figures, Task
from rollbench.runtime.on_ray.actor import CollectorActor
from rollbench.runtime.on_ray.learner import BaselineActor, LearnerActor
from rollbench.runtime.on_ray.link import measure_link
from rollbench.runtime.on_ray.placement import Placement, RoleActor
from rollbench.runtime.on_ray.replay import ReplayActor, replay_options
from rollbench.runtime.on_ray.supervision import Supervisor, our_error, prepare_actors
from rollbench.runtime.trials import Finding, Trial

_PING_SECONDS = 15


class RayRuntime:
    """Actors beyond a job's count sit idle, with their envs closed."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._central: list[RoleActor] = []  # the learner and the replay
        self._pool: list[RoleActor] = []
        self._most_actors = 0  # that the replay has threads for

    def start(self, actors: int) -> None:
        """Have at least this many actors up, and the learner and the replay."""
        placement = self._placement
        with _replacing("a worker's process", self._central, self._pool):
            placement.wait_for_learners_node(actors)
            if not self._central:
                self._central.append(placement.beside_learner(LearnerActor, gpu=True))
            elif actors > self._most_actors:
                ray.kill(self._central.pop().handle)
            if len(self._central) == 1:
                self._most_actors = max(self._most_actors, actors)
                options = replay_options(self._most_actors)
                self._central.append(placement.beside_learner(ReplayActor, **options))
            self._pool += [placement.actor(CollectorActor) for _ in range(len(self._pool), actors)]
            placement.wait(self._central + self._pool, actors)

    def run(self, job: Job, task: Task[Figures], watch: Watcher) -> Figures:
        self._drop_dead_actors()
        self.start(job.actors)
        learner, replay = (worker.handle for worker in self._central)
        with _replacing("the learner's or the replay's process", self._central, self._pool):
            supervisor = Supervisor(job, self._placement, self._pool, replay)
            # Everything is built and warm before the first step, so no backlog piles up.
            preparing = [learner.prepare.remote(job), replay.prepare.remote(job)]
            supervisor.prepare()
            ray.get(preparing)
            learned = supervisor.run(learner.run.remote(job, task, replay), watch)
            ledger, replay_memory = ray.get(replay.finish.remote(supervisor.sizes))
        figures: Figures = learned[0]
        _, learner_ledger, learner_memory = learned
        memory = {"actor": supervisor.memory, "replay": replay_memory, "learner": learner_memory}
        return account(figures, ledger + learner_ledger, memory, supervisor.faults)

    def trial(self, job: Job, make: Callable[[], Trial[Finding]]) -> list[Finding]:
        self._drop_dead_actors()
        self.start(job.actors)
        with _replacing("the env hung (--step-timeout), or its process", self._pool):
            ray.get(prepare_actors(job, self._pool))
            trial, workers = make(), self._pool[: job.actors]
            return ray.get([worker.handle.trial.remote(trial) for worker in workers])

    def link(self, actors: int) -> Link | None:
        self._drop_dead_actors()
        self.start(actors)
        with _replacing("a worker's process", self._central, self._pool):
            handles = [worker.handle for worker in self._pool[:actors]]
            return measure_link(handles, self._central[1].handle)

    def _drop_dead_actors(self) -> None:
        if not self._pool:
            return
        pings = [worker.handle.host.remote() for worker in self._pool]
        ray.wait(pings, num_returns=len(pings), timeout=_PING_SECONDS)
        for worker, ping in zip(list(self._pool), pings, strict=True):
            try:
                ray.get(ping, timeout=0)
            except RayError:
                ray.kill(worker.handle)
                self._pool.remove(worker)


class BaselineRuntime:
    """The serial runtime in a process of its own."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._process: list[RoleActor] = []

    def spawn(self) -> None:
        if not self._process:
            self._process.append(self._placement.beside_learner(BaselineActor, gpu=True))

    def start(self) -> None:
        self.spawn()
        with _replacing("the baseline's process", self._process):
            self._placement.wait(self._process)

    def run(self, job: Job, task: Task[Figures], watch: Watcher) -> Figures:
        self.start()
        with _replacing("the baseline hung (--step-timeout), or its process", self._process):
            figures: Figures = ray.get(self._process[0].handle.run.remote(job, task))
        return figures


@contextmanager
def _replacing(who: str, *groups: list[RoleActor]) -> Iterator[None]:
    """After a failure nothing can be trusted to have stopped, so the next run starts afresh."""
    try:
        yield
    except (RayError, RunFailed) as error:
        for group in groups:
            while group:
                ray.kill(group.pop().handle)
        if not isinstance(error, RayError):
            raise
        raise (our_error(error) or ProcessDied(f"{who} died: {error}")) from None
