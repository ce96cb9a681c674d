"""What a collector needs of a batch of envs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
import psutil

from rollbench.actors.grid import Grid
from rollbench.core.env_counts import EnvCounts
from rollbench.core.spaces import Array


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
    def reset(self, seeds: np.random.SeedSequence, grid: Grid) -> None:
        """Give each env a random stream of its own, and fill `grid.obs[0]`."""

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

    def close(self) -> None:
        self._closing.close()


def env_seeds(seeds: np.random.SeedSequence, count: int) -> list[int]:
    # 32 bits, since many envs pass their seed on to generators that take no more.
    return [int(child.generate_state(1)[0]) for child in seeds.spawn(count)]
