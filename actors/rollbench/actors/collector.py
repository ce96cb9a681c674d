"""The actor's work: step envs under the policy, and number the rollouts that come of it."""

import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.grid import Grid
from rollbench.actors.late_steps import LateSteps
from rollbench.actors.stepping import open_envs
from rollbench.actors.stepping.interface import EVERY_ENV, Readiness
from rollbench.core.errors import Misfit
from rollbench.core.messages import Episodes, HandOff
from rollbench.core.policy import ALONE, Place, PolicySpec
from rollbench.core.rollout import Rollout
from rollbench.core.timers import PhaseTimer


@dataclass(frozen=True)
class CollectorSettings:
    environment: Environment
    policy: PolicySpec
    envs: int
    rollout_length: int
    readiness: Readiness = EVERY_ENV
    first_index: int = 0  # the {index} of the first actor's first env

    @property
    def columns(self) -> int:
        """The samples in one step of all envs, with every agent present."""
        return self.envs * self.environment.width

    @property
    def rollout_size(self) -> int:
        return self.columns * self.rollout_length

    @property
    def rows(self) -> int:
        """The most times that the policy acts in a rollout."""
        return math.ceil(self.rollout_length * self.envs / self.readiness.least(self.envs))


class TimedStep(NamedTuple):
    seconds: float  # in the envs
    reset_seconds: float  # of those
    samples: int
    episodes: int  # that it ended


class Collector:
    """Load weights into `policy`, then `collect`. Lap `timer` for whatever happens in between."""

    def __init__(
        self,
        settings: CollectorSettings,
        actor: int,
        seeds: np.random.SeedSequence,
        place: Place = ALONE,
    ) -> None:
        rows, envs, environment = settings.rows, settings.envs, settings.environment
        self.actor = actor
        self._settings = settings
        self.timer = PhaseTimer()
        self.policy = settings.policy.build(rows, settings.columns, place)
        self._late = LateSteps(settings.columns) if rows > settings.rollout_length else None
        self.sizes = array("q")  # of each hand-off, by sequence number
        self._collected = 0
        self._steps = 0
        self._returns = np.zeros(envs)  # of the episodes under way
        self._ages = np.zeros(envs, np.int64)
        self._space = space = environment.spaces.observations
        self._floats = [  # the parts that could hold a NaN
            (index, part.title)
            for index, part in enumerate(space.parts)
            if np.dtype(part.dtype).kind == "f"
        ]
        self._grid = Grid(rows, envs, space, environment.agents)
        env_seeds, action_seeds = seeds.spawn(2)
        self._rng = np.random.default_rng(action_seeds)
        first = settings.first_index + place.slot * envs
        self._envs = open_envs(environment, envs, self.timer, env_seeds, first, settings.readiness)
        try:
            self._envs.reset(env_seeds, self._grid)
        except BaseException as error:
            self.close()
            if isinstance(error, Misfit):
                raise self._located(error, "the first reset") from None
            raise
        self._start_up_cpu = self._envs.subprocess_cpu()

    @property
    def stepped(self) -> int:
        """About how many env steps have been taken. Another thread may watch it move."""
        return self._steps * self._settings.envs + self._envs.turn

    def collect(
        self, keep_going: Callable[[], bool] = lambda: True, wanted: int | None = None
    ) -> HandOff:
        """One rollout, or less if fewer samples are `wanted` or after a step `keep_going` fails."""
        grid, lap, act, step_envs = self._grid, self.timer.lap, self.policy.act, self._envs.step
        self.policy.begin_rollout(self._rng)
        self.timer.note("acting", self.policy.version)
        length, envs = self._settings.rollout_length, self._envs
        if wanted:
            length = min(length, math.ceil(wanted / self._settings.columns))
        if self._late:
            envs.quota, length = length * self._settings.envs, len(grid.rewards)
        try:
            for step in range(length):
                actions = act(grid.obs[step], grid.starts[step], step)
                if self._late:
                    self.policy.take_back(self._late.busy(grid, step))
                lap("inference")
                step_envs(actions, grid, step)
                lap("env_step")
                self._steps += 1
                if not (keep_going() and envs.quota):
                    break
        except Misfit as error:
            raise self._located(error, f"step {self._steps}") from None
        steps = step + 1
        columns = self.policy.columns(steps)
        lap("inference")

        version = self.policy.version
        rollout, late = (
            self._late.pack(grid, steps, columns, version)
            if self._late
            else (grid.pack(steps, columns), ())
        )
        if memory := self._settings.policy.memory:
            rollout = rollout.in_sequences(memory.sequence_length)
            late = tuple((v, each.in_sequences(memory.sequence_length)) for v, each in late)
        self.sizes.append(len(rollout) + sum(len(each) for _, each in late))
        for _, each in (*late, (version, rollout)):
            self._check(each, steps)
        episodes = self._finished_episodes(steps)
        grid.advance(steps)
        self._collected += self.sizes[-1]
        lap("transport")
        self.timer.note("collected", self.actor, len(self.sizes) - 1)
        usage = self.timer.usage(self._collected, self._envs.subprocess_cpu() - self._start_up_cpu)
        return HandOff(
            *(self.actor, len(self.sizes) - 1, version, rollout, episodes, usage),
            envs=envs.counts(),
            late=late,
            under_way=envs.under_way,
        )

    def timed_step(self) -> TimedStep:
        """One step of every env, which goes into no rollout. Not to be mixed with `collect`."""
        grid, timer = self._grid, self.timer
        row = self._steps % len(grid.rewards)
        if not row:
            self.policy.begin_rollout(self._rng)
        actions = self.policy.act(grid.obs[row], grid.starts[row], row)
        reset_before, began = timer.phases().get("reset", 0.0), timer.clock()
        try:
            self._envs.step(actions, grid, row)
        except Misfit as error:
            raise self._located(error, f"step {self._steps}") from None
        seconds = timer.clock() - began
        self._steps += 1
        samples, episodes = (int(np.count_nonzero(each[row])) for each in (grid.real, grid.over))
        if row + 1 == len(grid.rewards):
            grid.advance(row + 1)
        reset = timer.phases().get("reset", 0.0) - reset_before
        return TimedStep(seconds, reset, samples, episodes)

    def close(self) -> None:
        self._envs.close()

    def _located(self, error: Misfit, when: str) -> Misfit:
        env = "" if error.env is None else f"env {error.env}, "
        return Misfit(f"actor {self.actor}, {env}{when}: {error}")

    def _finished_episodes(self, steps: int) -> Episodes:
        done, rewards = self._grid.over[:steps], self._grid.scores[:steps]
        finished = np.logical_or.accumulate(done[::-1])[::-1]  # the step's episode has ended
        total = self._returns[finished[0]].sum() + rewards[finished].sum(dtype=float)
        self._returns[finished[0]] = 0
        self._returns += np.where(finished, 0, rewards).sum(axis=0)
        real = self._grid.stepped[:steps]
        lived = self._ages.sum() + np.count_nonzero(real)
        self._ages[finished[0]] = 0
        self._ages += (real & ~finished).sum(axis=0)
        return Episodes(int(np.count_nonzero(done)), float(total), int(lived - self._ages.sum()))

    def _check(self, rollout: Rollout, steps: int) -> None:
        grid, first = self._grid, self._steps - steps
        obs, last_obs, seen = map(
            self._space.split, (rollout.obs, rollout.last_obs, grid.obs[: steps + 1])
        )
        for field, packed, unpacked in (
            *[(name, obs[index], seen[index]) for index, name in self._floats],
            ("reward", rollout.rewards, grid.rewards[:steps]),
            *[(name, last_obs[index], seen[index]) for index, name in self._floats],
        ):
            if not np.isfinite(packed).all():
                places = np.argwhere(~np.isfinite(unpacked))
                where = (
                    f"env {places[0][1] // self._settings.environment.width}, "
                    f"step {first + places[0][0]}"
                    if len(places)
                    else f"an episode's end in steps {first} to {self._steps}"
                )
                raise Misfit(f"actor {self.actor}, {where}: the {field} is NaN or infinite")
