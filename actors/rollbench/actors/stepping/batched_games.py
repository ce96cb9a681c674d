"""Steps a batch of turn-based games that is one vector env, as pgx's games are."""

from contextlib import ExitStack

import numpy as np

from rollbench.actors.envs.adapter import VectorEnv
from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.fitting import reset_values, step_values
from rollbench.actors.envs.nested_actions import nested
from rollbench.actors.envs.packing import env_packer, packed_parts
from rollbench.actors.envs.tensor_envs import MOVERS
from rollbench.actors.stepping.device_loop import DeviceSteps
from rollbench.actors.stepping.grid import Grid
from rollbench.actors.stepping.interface import Envs, env_seeds
from rollbench.core.data.rollout import Bools
from rollbench.core.data.spaces import Array, Floats


class BatchedGames(Envs):
    """Turns the moves of many games into samples, by the same rules as `Agents` has for one game.

    A move stays open and collects its player's rewards until that player's next turn, or until the
    game ends. A truncated game bootstraps from each player's own last observation.
    """

    def __init__(self, envs: VectorEnv, environment: Environment, closing: ExitStack) -> None:
        super().__init__(closing)
        self.vector_env, self._spaces = envs, environment.spaces
        self._pack = env_packer(environment, envs.num_envs)
        self._seats = seats = environment.seats
        self._first_columns = np.arange(envs.num_envs) * seats
        # These have a place for each seat of each game, like the grid's columns.
        self._open = np.zeros(envs.num_envs * seats, bool)
        self._earned = np.zeros(envs.num_envs * seats, np.float32)

    def reset(self, seeds: np.random.SeedSequence | None, grid: Grid) -> None:
        seed = env_seeds(seeds, self.vector_env.num_envs)[0] if seeds else None
        obs, info = reset_values(self.vector_env.reset(seed=seed))
        self._open[:], self._earned[:], self.under_way = False, 0, 0
        self._next_turn(grid, 0, self._pack(obs, info), info[MOVERS])

    def step(self, actions: Array, grid: Grid, step: int) -> None:
        result = self.vector_env.step(nested(self._spaces.nest, actions))
        obs, rewards, terminated, truncated, info = step_values(result)
        over = terminated | truncated
        self._record_move(
            grid, step, self._pack(obs, info), rewards, terminated, over, info[MOVERS]
        )

    def record(self, steps: DeviceSteps, grid: Grid, first: int) -> None:
        """Write moves that were made on the simulator's device into the rows from `first` on."""
        assert steps.movers is not None
        obs = packed_parts(self._spaces.observations, steps.obs)
        moves = zip(obs, steps.rewards, steps.terminated, steps.done, steps.movers, strict=True)
        for row, move in enumerate(moves, first):
            self._record_move(grid, row, *move)

    def _record_move(
        self,
        grid: Grid,
        row: int,
        obs: Array,
        rewards: Floats,
        terminated: Bools,
        over: Bools,
        movers: Array,
    ) -> None:
        grid.scores[row], grid.over[row] = rewards, over
        self._open |= grid.acting[row]
        self._earned += rewards.reshape(-1) * self._open
        grid.obs[row + 1] = grid.obs[row]
        self._next_turn(grid, row + 1, obs, movers)
        ended = self._open & over.repeat(self._seats)
        grid.real[row] = closed = ended | (self._open & grid.acting[row + 1])
        grid.rewards[row] = self._earned * closed
        grid.starts[row + 1] = ~self._open | ended
        if len(columns := np.flatnonzero(ended)):
            final_obs = grid.obs[row, columns]
            grid.end_episodes(row, columns, terminated[columns // self._seats], final_obs)
        self._open &= ~closed
        self._earned *= self._open
        self.under_way = int(np.count_nonzero(self._open))

    def _next_turn(self, grid: Grid, row: int, obs: Array, movers: Array) -> None:
        columns = self._first_columns + movers
        grid.obs[row, columns] = obs
        grid.acting[row] = False
        grid.acting[row, columns] = True
