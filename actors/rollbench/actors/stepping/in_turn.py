"""Steps single-agent envs one after another in the calling thread."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.fitting import scalars, step_values
from rollbench.actors.envs.game_scores import game_score
from rollbench.actors.envs.nested_actions import nested
from rollbench.actors.envs.surroundings import seed_globals
from rollbench.actors.stepping.copies import Copy
from rollbench.actors.stepping.grid import Grid
from rollbench.actors.stepping.interface import Envs, env_seeds
from rollbench.core.data.spaces import MASK, Array, Observations
from rollbench.core.errors import Misfit
from rollbench.core.metrics.timers import PhaseTimer


class InTurn(Envs):
    """Steps envs in a loop like Gymnasium's SyncVectorEnv, without merging infos or extra copies.

    This is an inlined, faster version of `Single.step`. It validates a value only if the value's
    type is not the expected one.
    """

    def __init__(
        self,
        copies: Sequence[Copy],
        environment: Environment,
        timer: PhaseTimer,
        closing: ExitStack,
    ) -> None:
        super().__init__(closing)
        self._copies, self._timer, self._nest = copies, timer, environment.spaces.nest
        self._steppers = [copy.env.step for copy in copies]
        space = environment.spaces.observations
        self._shape = space.shape
        self._dtype = np.dtype(space.dtype) if isinstance(space, Observations) else None

    def reset(self, seeds: np.random.SeedSequence | None, grid: Grid) -> None:
        if seeds:
            seed_globals(seeds)
        count = len(self._copies)
        for index, seed in enumerate(env_seeds(seeds, count) if seeds else [None] * count):
            grid.obs[0, index] = self._copies[index].start(seed).obs

    def step(self, actions: Array, grid: Grid, step: int, first: int = 0) -> None:
        """Step one env for each action, beginning with the env whose index is `first`."""
        steppers, shape, dtype = self._steppers, self._shape, self._dtype
        next_obs, rewards = grid.obs[step + 1], grid.rewards[step]
        # Python ints are the cheapest thing for an env to check and to index with.
        each: Any = actions.tolist() if actions.ndim == 1 and actions.dtype.kind == "i" else actions
        if self._nest:
            each = [nested(self._nest, action) for action in actions]
        try:
            # Iterating over an array ends with an exception, which costs as much as a quick step.
            for index in range(first, first + len(each)):
                self.turn = index
                result = steppers[index](each[index - first])
                try:
                    obs, reward, terminated, truncated, info = result
                    usual = obs.dtype is dtype and obs.shape == shape and MASK not in info
                except (AttributeError, TypeError, ValueError):
                    (obs, reward, terminated, truncated, info), usual = step_values(result), False
                if not usual:
                    obs = self._copies[index].pack(obs, info)
                if not (isinstance(reward, float) and terminated is truncated is False):
                    reward, terminated, truncated = scalars(reward, terminated, truncated)
                    if terminated or truncated:
                        grid.end_episodes(step, [index], terminated, [obs])
                        if score := game_score(info):
                            grid.game_scores[step, index] = score
                        self._timer.lap("env_step")
                        obs = self._copies[index].reset().obs
                        self._timer.lap("reset")
                next_obs[index], rewards[index] = obs, reward
        except Misfit as error:
            error.env = self.turn
            raise
        self.turn = 0
