"""Compares three ways to run the same envs: in this process, in subprocesses, and on Ray."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import product

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.bench.micro.stepping import Stepping
from rollbench.bench.micro.suite import Recipe, Suite, SuiteContext
from rollbench.bench.micro.work import Calls
from rollbench.bench.micro.workers import BenchWorker, LocalWorker, ProcessWorker
from rollbench.core.data.spaces import Array
from rollbench.core.errors import BadInput

Backend = Callable[[Callable[[], object]], BenchWorker]


def recipes(context: SuiteContext) -> Iterator[Recipe]:
    s, environment = context.settings, context.environment
    backends: dict[str, Backend] = {
        "serial": lambda build: context.own(closing(LocalWorker(build))),
        s.start_method: lambda build: context.own(closing(ProcessWorker(build, s.start_method))),
    }
    if s.backend == "ray":
        backends["Ray"] = context.ray_worker
    for envs, workers in product(s.envs, s.workers):
        if workers > envs:
            raise BadInput(
                f"--workers {workers} is more than --envs {envs}, so some workers would have no env"
            )
        sizes = [len(range(n, envs, workers)) for n in range(workers)]
        expected: list[int] = []
        for name, backend in backends.items():
            shares = [
                partial(
                    _WorkerEnvs,
                    environment,
                    size,
                    s.vector_steps,
                    s.seed,
                    n,
                    context.reserve_indices(size),
                )
                for n, size in enumerate(sizes)
            ]
            build = partial(ParallelSteps, backend, shares, expected)
            yield Recipe(f"{name}, {envs:,} over {workers:,}", "steps", build, envs)


class _WorkerEnvs:
    """The envs of one worker. Their seeds and actions are the same on every backend."""

    def __init__(
        self, environment: Environment, envs: int, steps: int, seed: int, worker: int, index: int
    ) -> None:
        seeds = np.random.SeedSequence(seed, spawn_key=(worker,))
        self._stepping = Stepping(environment, envs, seeds, steps, index)

    def step(self) -> tuple[float, list[Array]]:
        grid = self._stepping.grid
        self._stepping.call()
        arrays = [each.copy() for each in (grid.obs, grid.rewards, grid.done)]
        return self._stepping.count(), arrays

    def close(self) -> None:
        self._stepping.close()


class ParallelSteps(Calls):
    """Times a group of workers. In each call, every worker steps its envs and sends the results.

    All backends share the list `expected`, which holds the running checksum of the results after
    each call. The first backend to reach a call appends its checksum, and the others are checked
    against it.
    """

    def __init__(
        self, backend: Backend, shares: list[partial[_WorkerEnvs]], expected: list[int]
    ) -> None:
        super().__init__()
        self._workers = [backend(share) for share in shares]
        self._replies = [worker.receive() for worker in self._workers]
        self._expected = expected
        self._calls = self._checksum = 0

    def call(self) -> None:
        for worker in self._workers:
            worker.send("step")
        self._replies = [worker.receive() for worker in self._workers]

    def count(self) -> float:
        for _, arrays in self._replies:
            for array in arrays:
                self._checksum = zlib.crc32(array, self._checksum)
        if self._calls == len(self._expected):
            self._expected.append(self._checksum)
        elif self._checksum != self._expected[self._calls] and not self.warnings:
            self.warnings.append(
                "The vector suite's backends got different results from the same seeds and "
                "actions, so they may not have done the same work. `rollbench check` tells "
                "whether the env is deterministic for a given seed."
            )
        self._calls += 1
        # Every backend makes at least this many calls, so this checksum is comparable.
        if self._calls == self.warm_up_calls + self.least_calls:
            self.facts.checksum = f"{self._checksum:08x}"
        return float(sum(steps for steps, _ in self._replies))


SUITE = Suite(
    recipes,
    lambda s: (
        f"A call steps every copy of {s.env} {s.vector_steps:,} times, resets included, and brings "
        "the results back. The checksum covers the first calls; later ones are compared too."
    ),
)
