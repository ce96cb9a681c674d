"""The interface through which the env driver steps a batch of envs."""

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
    """Says how many of an actor's envs must finish their step before the policy acts again."""

    fraction: float = 1.0
    # Once an env's step has taken this many seconds, the actor waits for it. A hung env therefore
    # stalls the actor, and the watchdog notices.
    patience: float = math.inf

    def least(self, envs: int) -> int:
        """Return the number of envs to wait for, out of `envs`."""
        return max(1, math.ceil(self.fraction * envs - 1e-9))


EVERY_ENV = Readiness()


class Envs(ABC):
    """A batch of envs that write their steps into a grid."""

    turn = 0  # how many envs have finished the current step, if they finish one by one
    under_way = 0  # samples whose steps have begun but are not yet in the grid
    # The number of env steps that may still be stored. It applies only if the actor does not wait
    # for all envs.
    quota: float = math.inf

    def __init__(self, closing: ExitStack, processes: Sequence[psutil.Process] = ()) -> None:
        self._closing, self._processes = closing, processes

    @abstractmethod
    def reset(self, seeds: np.random.SeedSequence | None, grid: Grid) -> None:
        """Begin an episode in each env, and fill `grid.obs[0]`. Steps in progress are discarded.

        With `seeds`, each env gets a new, independent seed.
        """

    @abstractmethod
    def step(self, actions: Array, grid: Grid, step: int) -> None:
        """Step the envs, and fill row `step` of the grid and `grid.obs[step + 1]`.

        Raises `Misfit` if an env returns a value that its spaces do not allow.
        """

    def counts(self) -> EnvCounts | None:
        """Return each copy's sample count, and statistics of the step times.

        Returns None if every copy yields one sample per step and no copy waits for another.
        """
        return None

    def subprocess_cpu(self) -> float:
        """Return the CPU seconds that the envs' subprocesses have used so far."""
        total = 0.0
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:2])
        return total

    def close(self) -> str | None:
        """Close every copy. Return the last line of the error if closing failed, or else None."""
        try:
            self._closing.close()
        except (Exception, SystemExit) as error:
            return f"{type(error).__name__}: {error}".rstrip().splitlines()[-1]
        return None


def env_seeds(seeds: np.random.SeedSequence, count: int) -> list[int]:
    """Return `count` independent seeds that fit in a signed 32-bit integer.

    Many simulators need that size. The seeds leave room for a vector env to add a copy's index.
    """
    return [int(child.generate_state(1)[0]) % (2**31 - count) for child in seeds.spawn(count)]
