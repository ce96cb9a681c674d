"""The same envs over the same workers: in this process, in subprocesses, and in Ray."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import product

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.bench.micro.stepping import Stepping
from rollbench.bench.micro.suite import Context, Recipe, Suite
from rollbench.bench.micro.work import Calls
from rollbench.bench.micro.workers import BenchWorker, LocalWorker, ProcessWorker
from rollbench.core.data.spaces import Array
from rollbench.core.errors import BadInput

Backend = Callable[[Callable[[], object]], BenchWorker]


def recipes(context: Context) -> Iterator[Recipe]:
    s, environment = context.settings, context.environment
    backends: dict[str, Backend] = {
        "serial": lambda build: context.own(closing(LocalWorker(build))),
        s.start_method: lambda build: context.own(closing(ProcessWorker(build, s.start_method))),
    }
    if s.backend == "ray":
        backends["Ray"] = context.ray_worker
    for envs, workers in product(s.envs, s.workers):
        if workers > envs:
            raise BadInput(f"--workers {workers} would leave some with none of --envs {envs}")
        sizes = [len(range(n, envs, workers)) for n in range(workers)]
        expected: list[int] = []
        for name, backend in backends.items():
            shares = [
                partial(_Share, environment, size, s.vector_steps, s.seed, n, context.number(size))
                for n, size in enumerate(sizes)
            ]
            build = partial(Rounds, backend, shares, expected)
            yield Recipe(f"{name}, {envs:,} over {workers:,}", "steps", build, envs)


class _Share:
    """One worker's envs. Their seeds and actions depend on its number, not on its backend."""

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


class Rounds(Calls):
    """A call has every worker step its envs and send back what they returned.

    `expected` is shared by the backends. It holds the running checksum after each call, from
    whichever got that far first, and the others are held to it.
    """

    def __init__(
        self, backend: Backend, shares: list[partial[_Share]], expected: list[int]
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
                "whether the env's seeding repeats."
            )
        self._calls += 1
        if self._calls == self.warm_up_calls + self.least_calls:  # every backend gets this far
            self.facts.checksum = f"{self._checksum:08x}"
        return float(sum(steps for steps, _ in self._replies))


SUITE = Suite(
    recipes,
    lambda s: (
        f"A call steps every copy of {s.env} {s.vector_steps:,} times, resets included, and brings "
        "the results back. The checksum covers the first calls; later ones are compared too."
    ),
)
