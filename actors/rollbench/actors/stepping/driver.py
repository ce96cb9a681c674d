"""The loop that steps a batch of envs with a policy.

Collection, evaluation, the first look, `check`, the survey and `ab` all use this one loop.
"""

import logging
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from rollbench.actors.envs.apis import tensor_layer
from rollbench.actors.envs.environment import Environment
from rollbench.actors.policies.halves import HalvedPolicy
from rollbench.actors.policies.network import NetworkPolicy
from rollbench.actors.stepping import open_envs
from rollbench.actors.stepping.batched import Batched
from rollbench.actors.stepping.batched_games import BatchedGames
from rollbench.actors.stepping.device_loop import DeviceLoop
from rollbench.actors.stepping.episodes import EndedEpisodes, EpisodeTally
from rollbench.actors.stepping.grid import Grid
from rollbench.actors.stepping.in_turn import InTurn
from rollbench.actors.stepping.interface import EVERY_ENV, Readiness
from rollbench.core.data.rollout import Bools
from rollbench.core.data.spaces import Array
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.core.models.policy import Player, PolicySpec

log = logging.getLogger("rollbench")

# A rollout on a device is split into calls of about this many seconds, so that the watchdog sees
# progress and an actor can be stopped.
_DEVICE_CALL_SECONDS = 1.0


class EnvDriver:
    """Owns a batch of envs and the grid, the time-by-env arrays that store their steps.

    Call `reset` once. Then alternate between `run`, which fills rows of the grid, and `advance`,
    which clears them.
    """

    def __init__(
        self,
        environment: Environment,
        count: int,
        rows: int,
        timer: PhaseTimer,
        seeds: np.random.SeedSequence | None = None,
        first_index: int = 0,
        readiness: Readiness = EVERY_ENV,
    ) -> None:
        self.environment, self.timer = environment, timer
        observations, seats = environment.spaces.observations, environment.seats
        self.grid = Grid(rows, count, observations, environment.agents, seats)
        self.episodes = EpisodeTally(count, seats)
        self.steps = 0  # rows filled since the envs were made
        self.waits_for_all = readiness.least(count) == count
        self.envs = open_envs(environment, count, timer, seeds, first_index, readiness)
        self.device_loop: DeviceLoop | None = None
        self._steps_per_device_call = 1

    def reset(self, seeds: np.random.SeedSequence | None) -> None:
        """Begin a new episode in every env. Without `seeds`, the envs are not reseeded."""
        self.grid.starts[0] = self.grid.acting[0] = True
        self.envs.reset(seeds, self.grid)
        self.episodes.clear()

    def run(
        self,
        player: Player,
        rows: range,
        keep_going: Callable[[], bool] = lambda: True,
        quota: float = math.inf,
    ) -> int:
        """Step the envs once for each of `rows`, and return the index after the last row filled.

        Stepping stops early if `keep_going` returns false after a step, or once `quota` env steps
        are stored. Raises `Misfit` if an env returns a value that its spaces do not allow.
        """
        if isinstance(player, HalvedPolicy) and isinstance(self.envs, InTurn):
            return self._run_overlapped(player, self.envs, rows, keep_going)
        grid, envs, lap, step_envs = self.grid, self.envs, self.timer.lap, self.envs.step
        act = partial(self._act_in_turn, player) if self.environment.turn_based else player.act
        envs.quota, waits_for_all = quota, self.waits_for_all
        for row in rows:
            actions = act(grid.obs[row], grid.starts[row], row)
            if not waits_for_all:
                player.take_back(~grid.acting[row].reshape(len(actions), -1).any(1))
            lap("inference")
            step_envs(actions, grid, row)
            lap("env_step")
            self.steps += 1
            if not (keep_going() and envs.quota):
                break
        return row + 1

    def compile_step(self) -> None:
        """Compile a JAX env's step function now, so that compiling is not taken for a hang."""
        if simulator := tensor_layer(getattr(self.envs, "vector_env", None)):
            simulator.compile_step()

    def prepare_device_loop(self, spec: PolicySpec) -> None:
        """Make `run_on_device` available for policies of this spec. Call it after `reset`."""
        assert isinstance(self.envs, Batched | BatchedGames)
        simulator: Any = self.envs.vector_env
        # Each import loads its library.
        if self.environment.library == "jax":
            from rollbench.actors.stepping.jax_loop import JaxLoop

            self.device_loop = JaxLoop(simulator, spec, len(self.grid.rewards))
        else:
            from rollbench.actors.stepping.torch_loop import TorchLoop

            self.device_loop = TorchLoop(simulator, self.environment, spec)

    def run_on_device(
        self, policy: NetworkPolicy, steps: int, keep_going: Callable[[], bool] = lambda: True
    ) -> int:
        """Do what `run` does for the first `steps` rows, but on the simulator's device.

        `keep_going` is called after each call to the device, and not after each step.
        """
        assert self.device_loop and isinstance(self.envs, Batched | BatchedGames)
        timer, row = self.timer, 0
        timer.lap("inference")
        while row < steps:
            rows = range(row, min(steps, row + self._steps_per_device_call))
            taken = self.device_loop.run(policy, rows, self.grid.obs[row])
            seconds = timer.lap("env_step")
            timer.move(taken.inference_share * seconds, "env_step", "inference")
            self._steps_per_device_call = math.ceil(_DEVICE_CALL_SECONDS * len(rows) / seconds)
            policy.record(rows, taken.outputs, taken.actions)
            self.envs.record(taken, self.grid, row)
            timer.lap("transport")
            self.steps, row = self.steps + len(rows), rows.stop
            if not keep_going():
                break
        return row

    def advance(self, rows: int) -> EndedEpisodes:
        """Clear the grid's first `rows` rows, and return the episodes that ended in them."""
        ended = self.episodes.add(self.grid, rows)
        self.grid.advance(rows)
        return ended

    def close(self) -> None:
        """Close the envs. An error in close() is only logged, since it affects no measurement."""
        if (error := self.envs.close()) and self.environment.close_error is None:
            _warn_once(close_warning(error))

    def _run_overlapped(
        self, player: HalvedPolicy, envs: InTurn, rows: range, keep_going: Callable[[], bool]
    ) -> int:
        """Do what `run` does, but step each half of the envs while the other half is served."""
        grid, lap = self.grid, self.timer.lap
        for half, policy in player.halves:
            policy.prefetch(grid.obs[rows[0], half], grid.starts[rows[0], half], rows[0])
        for row in rows:
            for half, policy in player.halves:
                actions = policy.act(grid.obs[row, half], grid.starts[row, half], row)
                lap("inference")
                envs.step(actions, grid, row, half.start)
                lap("env_step")
                if row + 1 in rows:
                    policy.prefetch(grid.obs[row + 1, half], grid.starts[row + 1, half], row + 1)
            self.steps += 1
            if not keep_going():
                for _, policy in player.halves:
                    policy.cancel_prefetch()
                break
        return row + 1

    def _act_in_turn(self, player: Player, obs: Array, starts: Bools, row: int) -> Array:
        seats, columns = self.grid.movers(row)
        return player.act(obs[columns], starts[columns], row, seats)


def close_warning(error: str) -> str:
    return f"The env's close() failed. This does not affect any result. The error was: {error}"


@cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)
