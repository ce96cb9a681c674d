"""A batch of envs under random actions, stepped the way that an actor steps them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.policies.actions import random_allowed_actions
from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.actors.stepping.driver import EnvDriver, close_warning
from rollbench.bench.micro.work import Calls
from rollbench.core.data.spaces import Array, Observations, Spaces
from rollbench.core.errors import Crashed
from rollbench.core.metrics.timers import Clock, Phase, PhaseTimer

_MOST_ACTIONS = 1024  # steps' worth, after which they repeat
_MOST_ACTION_FLOATS = 2**22


def random_actions(spaces: Spaces, envs: int, rng: np.random.Generator) -> list[Array]:
    """An untrained policy's, for many steps: drawing one costs more than many an env's step."""
    steps = min(_MOST_ACTIONS, max(16, _MOST_ACTION_FLOATS // (envs * spaces.actions.size)))
    blind = replace(spaces, observations=Observations((1,)))
    policy = StochasticSpec(blind, (1,)).build(steps, envs)
    policy.begin_rollout(rng)
    obs, starts = np.zeros((envs, 1), np.float32), np.zeros(envs, bool)
    return [policy.act(obs, starts, step) for step in range(steps)]


class _ResetTimer(PhaseTimer):
    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.resets = 0
        self.reset_seconds = 0.0

    def lap(self, phase: Phase) -> float:
        seconds = super().lap(phase)
        if phase == "reset":
            self.resets += 1
            self.reset_seconds += seconds
        return seconds


class Stepping(Calls):
    """A call is `steps` steps of every env.

    Each result is copied into a grid, which makes an array that is computed in the background,
    as JAX's are, finish before the clock stops.
    """

    def __init__(
        self,
        environment: Environment,
        envs: int,
        seeds: np.random.SeedSequence,
        steps: int = 1,
        first_index: int = 0,
    ) -> None:
        super().__init__()
        env_seeds, action_seeds = seeds.spawn(2)
        rng = np.random.default_rng(action_seeds)
        self._timer = _ResetTimer(self.clock)
        self._driver = EnvDriver(environment, envs, steps, self._timer, env_seeds, first_index)
        self.grid, self._envs = self._driver.grid, self._driver.envs
        self._steps = steps
        # Under a mask they cannot be drawn ahead, so the cost of drawing them is in the figure.
        self._actions: Iterator[Array] = (
            (
                random_allowed_actions(environment.spaces, self._observations(step), rng)
                for step in cycle(range(steps))
            )
            if environment.spaces.masked
            else cycle(random_actions(environment.spaces, envs * environment.width, rng))
        )
        try:
            began = self.clock()
            self._driver.reset(env_seeds)
            self.facts.first_reset_seconds = self.clock() - began
        except BaseException:
            self.close()
            raise

    def call(self) -> None:
        before = self._timer.reset_seconds
        for step in range(self._steps):  # the driver's own loop would add its timers to the figure
            self._envs.step(next(self._actions), self.grid, step)
        self.apart = self._timer.reset_seconds - before

    def progress(self) -> object:
        return super().progress(), self._envs.turn

    def count(self) -> float:
        real = int(np.count_nonzero(self.grid.real))
        self.grid.advance(self._steps)
        if self.apart:
            self.facts.reset_seconds = self._timer.reset_seconds / self._timer.resets
        return real

    def close(self) -> None:
        if error := self._envs.close():
            raise Crashed(close_warning(error))

    def _observations(self, step: int) -> Array:
        obs: Array = self.grid.obs[step]
        return obs[self.grid.movers(step)[1]] if self._driver.environment.turn_based else obs
