"""Times a batch of envs under random actions, stepped in the same way as in an actor."""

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

_MOST_ACTIONS = 1024  # actions are drawn for at most this many steps, and then reused
_MOST_ACTION_FLOATS = 2**22
_DEVICE_STEPS = 32


def random_actions(spaces: Spaces, envs: int, rng: np.random.Generator) -> list[Array]:
    """Draw an untrained policy's actions for many steps in advance.

    Drawing an action takes longer than the step of a fast env, so it must not be timed.
    """
    steps = min(_MOST_ACTIONS, max(16, _MOST_ACTION_FLOATS // (envs * spaces.actions.size)))
    without_observations = replace(spaces, observations=Observations((1,)))
    policy = StochasticSpec(without_observations, (1,)).build(steps, envs)
    policy.begin_rollout(rng)
    obs, starts = np.zeros((envs, 1), np.float32), np.zeros(envs, bool)
    return [policy.act(obs, starts, step) for step in range(steps)]


class _ResetTimer(PhaseTimer):
    """A phase timer that also counts env resets and adds up their time."""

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
    """Times env steps. Each call takes `steps` steps in every env, and resets are timed separately.

    Every observation is copied into a NumPy array. That forces an array which is computed
    asynchronously, as in JAX, to finish before the clock stops.

    A tensor simulator is not stepped once, since a run never does that. A call then takes a short
    rollout on its device, and the time of the policy and of the copy to the grid is left out.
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
        at_random = StochasticSpec(environment.spaces, (1,))  # its weights stay zero
        self._policy = None
        if steps == 1 and environment.acts_on_device(at_random):
            steps = _DEVICE_STEPS
            self._policy = at_random.build(steps, envs)
            self._policy.begin_rollout(rng)
        self._driver = EnvDriver(environment, envs, steps, self._timer, env_seeds, first_index)
        self.grid, self._envs = self._driver.grid, self._driver.envs
        self._steps = steps
        # Masked actions depend on the observation, so drawing them is part of the timed call.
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
            if self._policy:
                self._driver.prepare_device_loop(at_random)
        except BaseException:
            self.close()
            raise

    def call(self) -> None:
        if self._policy:
            began, stepping = self.clock(), self._timer.phases().get("env_step", 0.0)
            self._driver.run_on_device(self._policy, self._steps)
            stepping = self._timer.phases()["env_step"] - stepping
            self.excluded_seconds = self.clock() - began - stepping
            return
        before = self._timer.reset_seconds
        # The driver's loop is bypassed, because its timers would add to the measured time.
        for step in range(self._steps):
            self._envs.step(next(self._actions), self.grid, step)
        self.excluded_seconds = self._timer.reset_seconds - before

    def progress(self) -> object:
        return super().progress(), self._envs.turn, self._driver.steps

    def count(self) -> float:
        real = int(np.count_nonzero(self.grid.real))
        self.grid.advance(self._steps)
        if self._timer.resets:
            self.facts.reset_seconds = self._timer.reset_seconds / self._timer.resets
        return real

    def close(self) -> None:
        if error := self._envs.close():
            raise Crashed(close_warning(error))

    def _observations(self, step: int) -> Array:
        obs: Array = self.grid.obs[step]
        return obs[self.grid.movers(step)[1]] if self._driver.environment.turn_based else obs
