"""Steps a vector env, in any of Gymnasium's autoreset modes."""

from collections import deque
from contextlib import ExitStack

import numpy as np
import psutil
from gymnasium.vector import AutoresetMode

from rollbench.actors.envs.adapter import VectorEnv
from rollbench.actors.envs.apis import layers, own_attribute
from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.fitting import fitted, reset_values, step_values
from rollbench.actors.envs.game_scores import KEY, game_score_in_batch
from rollbench.actors.envs.nested_actions import nested
from rollbench.actors.envs.packing import (
    entry,
    env_packer,
    final_mask,
    final_observations,
    packed_parts,
    packer,
)
from rollbench.actors.envs.surroundings import seed_globals
from rollbench.actors.stepping.device_loop import DeviceSteps
from rollbench.actors.stepping.grid import Grid
from rollbench.actors.stepping.interface import Envs, env_seeds
from rollbench.core.data.spaces import Array
from rollbench.core.errors import Misfit
from rollbench.core.metrics.timers import PhaseTimer

_RECENT_STEPS = 5
_BOOL, _FLOAT = np.dtype(bool), np.dtype(np.float32)


class Batched(Envs):
    """Steps a vector env, and writes its results into the grid.

    A vector env resets inside `step`, so resets cannot be timed directly. Their time is estimated
    as the amount by which such a step exceeds the median of recent steps without a reset.
    """

    def __init__(
        self, envs: VectorEnv, environment: Environment, timer: PhaseTimer, closing: ExitStack
    ) -> None:
        children = (p for layer in layers(envs) for p in own_attribute(layer, "processes") or ())
        super().__init__(closing, [psutil.Process(child.pid) for child in children])
        self.vector_env, self._timer, self._mode = envs, timer, environment.autoreset
        self._nest, space = environment.spaces.nest, environment.spaces.observations
        self._pack, self._pack_one = env_packer(environment, envs.num_envs), packer(space)
        self._space, self._shape = space, (envs.num_envs,)
        # The durations, in seconds, of recent steps without a reset.
        self._plain: deque[float] = deque(maxlen=_RECENT_STEPS)
        # Steps that reset faster than usual offset later ones, so jitter is not counted as resets.
        self._excess = 0.0
        self._resetting: Array | None = None  # the envs whose next step is a filler

    def reset(self, seeds: np.random.SeedSequence | None, grid: Grid) -> None:
        if seeds:
            seed_globals(seeds)
        seed = env_seeds(seeds, self.vector_env.num_envs)[0] if seeds else None
        grid.obs[0] = self._pack(*reset_values(self.vector_env.reset(seed=seed)))
        self._resetting = None

    def step(self, actions: Array, grid: Grid, step: int) -> None:
        began, filling = self._timer.clock(), self._resetting is not None
        ended = self._step(actions, grid, step)
        seconds = self._timer.clock() - began
        if not (filling if self._mode is AutoresetMode.NEXT_STEP else ended):
            self._plain.append(seconds)
        elif self._plain:
            self._excess += seconds - sorted(self._plain)[len(self._plain) // 2]
            if self._excess > 0:
                self._timer.move(min(seconds, self._excess), "env_step", "reset")
                self._excess = 0.0

    def record(self, steps: DeviceSteps, grid: Grid, first: int) -> None:
        """Write steps that were taken on the simulator's device into the rows from `first` on."""
        stop = first + len(steps.done)
        grid.obs[first + 1 : stop + 1] = packed_parts(self._space, steps.obs)
        grid.rewards[first:stop] = steps.rewards
        rows, ended = steps.done.nonzero()
        if len(ended):
            final_obs = packed_parts(self._space, steps.final_obs)
            grid.end_episodes(first + rows, ended, steps.terminated[rows, ended], final_obs)

    def _step(self, actions: Array, grid: Grid, step: int) -> bool:
        """Step the vector env once, fill one grid row, and return whether any episode ended."""
        result, shape = self.vector_env.step(nested(self._nest, actions)), self._shape
        obs, rewards, terminated, truncated, info = step_values(result)
        grid.obs[step + 1] = self._pack(obs, info)
        grid.rewards[step] = fitted(rewards, shape, _FLOAT, "batch of rewards")
        terminated = fitted(terminated, shape, _BOOL, "batch of terminations")
        done = terminated | fitted(truncated, shape, _BOOL, "batch of truncations")
        if self._resetting is not None:
            grid.real[step, self._resetting] = done[self._resetting] = False
            grid.rewards[step, self._resetting] = 0
            grid.starts[step + 1, self._resetting] = True
            self._resetting = None
        (ended,) = done.nonzero()
        if not len(ended):
            return False
        final_obs: object
        if self._mode is None:
            raise Misfit(
                "an episode ended, but the vector env does not declare its autoreset mode. "
                "Pass --autoreset with same-step, next-step or disabled."
            )
        if self._mode is not AutoresetMode.SAME_STEP:
            final_obs = grid.obs[step + 1, ended]
        elif (given := final_observations(info)) is None:
            # The true final observation is unavailable, so use the previous one. The first look
            # warns the user about this.
            final_obs = grid.obs[step, ended]
        else:
            pack = self._pack_one
            final_obs = [pack(entry(given, i), final_mask(info, i)).copy() for i in ended.tolist()]
        grid.end_episodes(step, ended, terminated[ended], final_obs)
        if hasattr(info, "get") and (KEY in info or "final_info" in info):
            for index in ended.tolist():
                if score := game_score_in_batch(info, index):
                    grid.game_scores[step, index] = score
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = ended
        elif self._mode is AutoresetMode.DISABLED:
            fresh = self.vector_env.reset(options={"reset_mask": done})
            grid.obs[step + 1, ended] = self._pack(*reset_values(fresh))[ended]
        return True
