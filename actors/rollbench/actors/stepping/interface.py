"""What a collector needs of a batch of envs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
import psutil

from rollbench.actors.stepping.grid import Grid
from rollbench.core.data.env_counts import EnvCounts
from rollbench.core.data.spaces import Array


class Readiness(NamedTuple):
    """How many envs a step waits for."""

    fraction: float = 1.0
    # A step that has taken this long is waited for, so that a hang stops the actor and is noticed.
    patience: float = math.inf

    def least(self, envs: int) -> int:
        return max(1, math.ceil(self.fraction * envs - 1e-9))


EVERY_ENV = Readiness()


class Envs(ABC):
    turn = 0  # the envs that have finished the step under way, where they finish one by one
    under_way = 0  # samples whose steps have begun, and are in no row yet
    quota: float = math.inf  # the env steps that may still be entered, where not all are waited for

    def __init__(self, closing: ExitStack, processes: Sequence[psutil.Process] = ()) -> None:
        self._closing, self._processes = closing, processes

    @abstractmethod
    def reset(self, seeds: np.random.SeedSequence | None, grid: Grid) -> None:
        """Begin an episode in each env, and fill `grid.obs[0]`. Steps under way are given up.

        With `seeds`, each env gets a new random stream of its own.
        """

    @abstractmethod
    def step(self, actions: Array, grid: Grid, step: int) -> None:
        """Fill row `step` of the grid, and `grid.obs[step + 1]`. Raises `Misfit`."""

    def counts(self) -> EnvCounts | None:
        """None where every copy gives one sample a step, and none waits for another."""
        return None

    def subprocess_cpu(self) -> float:
        """CPU seconds used so far by the envs' own processes."""
        total = 0.0
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:2])
        return total

    def close(self) -> str | None:
        """Closes every copy. If that raised an error, returns its last line."""
        try:
            self._closing.close()
        except (Exception, SystemExit) as error:
            return f"{type(error).__name__}: {error}".rstrip().splitlines()[-1]
        return None


def env_seeds(seeds: np.random.SeedSequence, count: int) -> list[int]:
    """Many simulators take a signed 32-bit integer. A vector env adds each copy's index to it."""
    return [int(child.generate_state(1)[0]) % (2**31 - count) for child in seeds.spawn(count)]
