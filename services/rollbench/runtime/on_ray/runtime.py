"""Drives the roles' Ray actors. No sample passes through here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from rollbench.core.errors import BadInput, RunFailed
from rollbench.runtime.interface import Watcher, account
from rollbench.runtime.job import Job
from rollbench.runtime.learning import Figures, Task
from rollbench.runtime.on_ray.actor import CollectorActor
from rollbench.runtime.on_ray.learner import BaselineActor, LearnerActor
from rollbench.runtime.on_ray.replay import ReplayActor

_WATCH_SECONDS = 0.5


class _Processes:
    """Ray actors that serve run after run, and are all replaced after one that fails."""

    def __init__(self, variables: dict[str, str | None]) -> None:
        self._variables = variables
        self._handles: list[Any] = []
        self._starting: list[Any] = []

    def start(self) -> None:
        """Ask for the processes, without waiting for them."""
        raise NotImplementedError

    def wait(self) -> None:
        """Until every process is up, so that no start-up competes with a window."""
        with self._supervised():
            pass

    def _spawn(self, role: type, gpus: float = 0, **options: Any) -> Any:
        # No CPU is reserved: a sweep may ask for more actors than cores, and is labelled if so.
        handle = ray.remote(role).options(num_cpus=0, num_gpus=gpus, **options).remote()
        self._handles.append(handle)
        self._starting.append(handle.set_up.remote(self._variables))
        return handle

    @contextmanager
    def _supervised(self) -> Iterator[None]:
        if not self._handles:
            self.start()
        try:
            _gather(self._starting)
            yield
        except RayError as error:
            for handle in self._handles:
                ray.kill(handle)
            self._handles, self._starting = [], []
            cause = error.cause if isinstance(error, RayTaskError) else None
            if isinstance(cause, BadInput | RunFailed):
                raise cause from None
            raise RunFailed(f"a worker process failed: {error}") from None


class RayRuntime(_Processes):
    """Actors beyond a job's count sit idle, with their envs closed."""

    def __init__(self, variables: dict[str, str | None], actors: int, gpus: float) -> None:
        super().__init__(variables)
        self._count = actors
        self._gpus = gpus

    def start(self) -> None:
        self._learner = self._spawn(LearnerActor, self._gpus)
        # Each actor parks up to three calls there, and the learner and driver a few more.
        self._replay = self._spawn(ReplayActor, max_concurrency=4 * self._count + 16)
        self._actors = [self._spawn(CollectorActor) for _ in range(self._count)]

    def run(self, job: Job, task: Task[Figures], watch: Watcher) -> Figures:
        with self._supervised():
            replay, learner, actors = self._replay, self._learner, self._actors[: job.actors]
            # Everything is built and warm before the first step, so no backlog piles up.
            preparing = [actor.prepare.remote(job, index) for index, actor in enumerate(actors)]
            _gather([learner.prepare.remote(job), replay.prepare.remote(job), *preparing])
            running = [learner.run.remote(job, task, replay)]
            running += [actor.run.remote(replay) for actor in actors]
            learned, *collected = _gather(running, lambda: watch(ray.get(replay.progress.remote())))
            table_ledger, received, replay_memory = ray.get(replay.finish.remote())
        figures: Figures = learned[0]
        _, learner_ledger, learner_memory = learned
        sizes, memories = zip(*collected, strict=True)
        memory = {"actor": max(memories), "replay": replay_memory, "learner": learner_memory}
        return account(figures, learner_ledger + table_ledger, sizes, received, memory)


class BaselineRuntime(_Processes):
    """The serial runtime in a process of its own."""

    def __init__(self, variables: dict[str, str | None], gpus: float) -> None:
        super().__init__(variables)
        self._gpus = gpus

    def start(self) -> None:
        self._process = self._spawn(BaselineActor, self._gpus)

    def run(self, job: Job, task: Task[Figures], watch: Watcher) -> Figures:
        with self._supervised():
            figures: Figures = ray.get(self._process.run.remote(job, task))
        return figures


def _gather(calls: list[Any], meanwhile: Callable[[], None] = lambda: None) -> list[Any]:
    """All the results, or the first error as soon as it comes."""
    pending = calls
    while pending:
        done, pending = ray.wait(pending, timeout=_WATCH_SECONDS)
        if done:
            ray.get(done)
        else:
            meanwhile()
    results: list[Any] = ray.get(calls)
    return results
