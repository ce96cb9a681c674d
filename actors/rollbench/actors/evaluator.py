"""Scores a policy acting deterministically, on envs and seeds of its own."""

import numpy as np
from numpy.typing import NDArray

from rollbench.actors.envs.probe import Environment
from rollbench.actors.grid import Grid
from rollbench.actors.stepping import Envs, open_envs
from rollbench.core.policy import Policy, PolicySpec
from rollbench.core.timers import PhaseTimer
from rollbench.core.watchdog import Watchdog
from rollbench.core.weights import Weights

MAX_EPISODE_STEPS = 30_000
"""Ends the evaluation of an env that has no time limit."""
_MOST_ENVS = {"sync": 10, "async": 10, "native": 100}


class Evaluator:
    def __init__(
        self,
        environment: Environment,
        policy: PolicySpec,
        seeds: np.random.SeedSequence,
        watchdog: Watchdog,
    ) -> None:
        self.steps = 0
        self._environment = environment
        self._spec = policy
        self._seeds = seeds
        self._watchdog = watchdog

    def returns(self, weights: Weights, episodes: int) -> NDArray[np.float64]:
        """The returns of `episodes` episodes that no earlier call has seen."""
        count = min(episodes, _MOST_ENVS[self._environment.vectorization])
        policy = self._spec.build(1, count)
        policy.load(weights)
        grid = Grid(1, count, self._environment.spaces.observations)
        with self._watchdog.building(count):
            envs = open_envs(self._environment, count, PhaseTimer())
        returns: list[float] = []
        try:
            # One episode per env and round. Taking the first to finish would favour short ones.
            while len(returns) < episodes:
                with self._watchdog.building(count):
                    envs.reset(self._seeds.spawn(1)[0], grid)
                with self._watchdog.stepping(lambda: (self.steps, envs.turn)):
                    returns.extend(self._play(envs, policy, grid))
        finally:
            self._watchdog.close(envs.close, count)
        return np.array(returns[:episodes])

    def _play(self, envs: Envs, policy: Policy, grid: Grid) -> NDArray[np.float64]:
        count = grid.rewards.shape[1]
        totals, running = np.zeros(count), np.ones(count, bool)
        grid.starts[0] = True
        for _ in range(MAX_EPISODE_STEPS):
            envs.step(policy.act(grid.obs[0], grid.starts[0], 0), grid, 0)
            self.steps += int(np.count_nonzero(grid.real))
            totals += np.where(running, grid.rewards[0], 0)
            running &= ~grid.done[0]
            grid.advance(1)
            if not running.any():
                break
        return totals
