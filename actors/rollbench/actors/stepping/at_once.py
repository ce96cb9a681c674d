"""Steps env copies through a pool, and waits until all of them, or enough of them, are ready."""

import time
from contextlib import ExitStack
from typing import Any

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.surroundings import seed_globals
from rollbench.actors.stepping.copies import PolicyInput, StepOutcome
from rollbench.actors.stepping.grid import Grid
from rollbench.actors.stepping.interface import Envs, Readiness, env_seeds
from rollbench.actors.stepping.pools import Pool, Processes
from rollbench.core.data.env_counts import EnvCounts, binned
from rollbench.core.data.spaces import Array
from rollbench.core.metrics.timers import PhaseTimer

_MOST_UNBINNED = 10_000


class AtOnce(Envs):
    """Sends actions to a pool of env copies, and writes their results into the grid.

    A step is written to the grid row in which it finishes. While a copy's step is in progress, the
    copy's entries in the grid are marked as not real.
    """

    def __init__(
        self,
        pool: Pool,
        environment: Environment,
        count: int,
        timer: PhaseTimer,
        readiness: Readiness,
        closing: ExitStack,
    ) -> None:
        super().__init__(closing, pool.processes)
        self._pool, self._count, self._timer = pool, count, timer
        self._least, self._patience = readiness.least(count), readiness.patience
        self._agents = width = environment.agents
        self._columns = [slice(i * width, (i + 1) * width) if width else i for i in range(count)]
        # In a turn-based game, the policy gives one action for each copy.
        self._action_rows = list(range(count)) if environment.turn_based else self._columns
        self._began: dict[int, float] = {}  # start times of the steps in progress, oldest first
        self._acting = [1] * count  # the samples in each copy's next step
        self._open = [0] * count  # per copy, the agents' steps that await their outcome
        self._samples = [0] * count
        self._times: list[float] = []
        self._binned = binned([])
        self._seconds = self._straggling = 0.0

    @property
    def turn(self) -> int:  # type: ignore[override]
        return len(self._pool.finished)

    @property
    def under_way(self) -> int:  # type: ignore[override]
        return sum(self._open) + sum(self._acting[index] for index in self._began)

    def reset(self, seeds: np.random.SeedSequence | None, grid: Grid) -> None:
        pool, count = self._pool, self._count
        pool.wait(len(self._began))
        while self._began:
            del self._began[pool.take()[0]]
        if seeds and not isinstance(pool, Processes):
            seed_globals(seeds)
        for index, seed in enumerate(env_seeds(seeds, count) if seeds else [None] * count):
            pool.send(index, "start", seed)
        pool.wait(count)
        for _ in range(count):
            self._write_input(*pool.take(), grid, 0)

    def step(self, actions: Array, grid: Grid, step: int) -> None:
        pool, began, now = self._pool, self._began, time.perf_counter()
        each: Any = actions.tolist() if actions.ndim == 1 and actions.dtype.kind == "i" else actions
        for index, rows in enumerate(self._action_rows):
            if index not in began:
                began[index] = now
                pool.send(index, "step", each[rows])
        overdue = now - next(iter(began.values())) > self._patience
        pool.wait(self._count if overdue else int(min(self._least, self.quota)))
        outcomes = dict(pool.take() for _ in range(int(min(len(pool.finished), self.quota))))
        self.quota -= len(outcomes)
        if len(outcomes) < self._count:
            grid.obs[step + 1] = grid.obs[step]
            grid.rewards[step] = grid.scores[step] = grid.real[step] = grid.stepped[step] = 0
            grid.acting[step + 1] = False
        self._record_times(outcomes, now)
        # In the usual step of single agents, the grid's flags are right as they are.
        all_finished = len(outcomes) == self._count and not self._agents
        if all_finished:
            grid.acting[step + 1] = True
        rewards, next_obs = grid.rewards[step], grid.obs[step + 1]
        for index in sorted(outcomes):
            del began[index]
            if all_finished and (outcome := outcomes[index]).final_obs is None:
                rewards[index], next_obs[index] = outcome.reward, outcome.view.obs
                self._samples[index] += 1
            else:
                self._write_outcome(index, outcomes[index], grid, step)

    def counts(self) -> EnvCounts:
        self._binned, self._times = self._binned + binned(self._times), []
        return EnvCounts(np.array(self._samples), self._binned, self._seconds, self._straggling)

    def _write_outcome(self, index: int, outcome: StepOutcome, grid: Grid, step: int) -> None:
        """Write the outcome of one copy's step into the grid."""
        columns = self._columns[index]
        grid.rewards[step, columns] = outcome.reward
        grid.real[step, columns] = outcome.real
        self._samples[index] += self._acting[index]
        self._write_input(index, outcome.view, grid, step + 1)
        if outcome.game_score:
            grid.game_scores[step, index] = outcome.game_score
        if self._agents:
            grid.scores[step, index], grid.over[step, index] = outcome.score, outcome.over
            grid.stepped[step, index], grid.paid_late[step, columns] = True, outcome.paid_late
        if outcome.final_obs is not None:
            (ended,) = np.atleast_1d(outcome.done).nonzero()
            terminated = np.atleast_1d(outcome.terminated)[ended]
            first = index * (self._agents or 1)
            grid.end_episodes(step, first + ended, terminated, outcome.final_obs)

    def _write_input(self, index: int, view: PolicyInput, grid: Grid, row: int) -> None:
        """Write one copy's next observation into the grid, for the policy to act on."""
        columns = self._columns[index]
        grid.obs[row, columns], grid.acting[row, columns] = view.obs, view.acting
        self._acting[index], self._open[index] = view.samples, view.open_steps
        if self._agents:
            grid.starts[row, columns] = view.starts

    def _record_times(self, outcomes: dict[int, StepOutcome], since: float) -> None:
        """Record the step times, the reset time and the time lost waiting for slow copies.

        Each copy measures its own step, so these times exclude the cost of communicating with it.
        """
        times = [each.seconds for each in outcomes.values()]
        self._times += times
        self._seconds += sum(times)
        if len(self._times) > _MOST_UNBINNED:
            self.counts()
        resets = sum(each.reset_seconds for each in outcomes.values())
        if self._pool.at_once:
            left = [max(0.0, o.seconds - since + self._began[i]) for i, o in outcomes.items()]
            self._straggling += (max(left) * len(left) - sum(left)) / self._count
            if resets and self._least == self._count:
                resets = max(times) - max(o.seconds - o.reset_seconds for o in outcomes.values())
            else:
                resets /= self._count
        if resets:
            self._timer.lap("env_step")
            self._timer.move(min(resets, self._timer.phases()["env_step"]), "env_step", "reset")
