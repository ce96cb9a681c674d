"""The actor's work: step envs under the policy, and number the rollouts that come of it."""

import math
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.stepping.driver import EnvDriver
from rollbench.actors.stepping.interface import EVERY_ENV, Readiness
from rollbench.actors.stepping.late_steps import LateSteps
from rollbench.core.data.env_counts import EnvCounts
from rollbench.core.data.messages import HandOff
from rollbench.core.data.rollout import Rollout
from rollbench.core.errors import Misfit
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.core.models.policy import ALONE, Place, PolicySpec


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


class _Rollouts(NamedTuple):
    rows: int  # of the grid
    own: Rollout  # of the steps that the present weights began
    late: tuple[tuple[int, Rollout], ...]  # of those that older versions began, by version

    @property
    def samples(self) -> int:
        return len(self.own) + sum(len(rollout) for _, rollout in self.late)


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
        self.actor, self.settings = actor, settings
        self.timer = PhaseTimer()
        self.policy = settings.policy.build(rows, settings.columns, place)
        self.sizes = array("q")  # of each hand-off, by sequence number
        self._collected = 0
        self._lent_counts: EnvCounts | None = None  # of the steps that the envs took while lent
        self._space = space = environment.spaces.observations
        self._floats = [  # the parts that could hold a NaN
            (index, part.title)
            for index, part in enumerate(space.parts)
            if np.dtype(part.dtype).kind == "f"
        ]
        env_seeds, action_seeds, self.evaluation_seeds = seeds.spawn(3)
        self._rng = np.random.default_rng(action_seeds)
        first = settings.first_index + place.slot * envs
        self.driver = driver = EnvDriver(
            environment, envs, rows, self.timer, env_seeds, first, settings.readiness
        )
        self._late = LateSteps() if environment.agents or not driver.waits_for_all else None
        try:
            driver.reset(env_seeds)
        except BaseException as error:
            self.close()
            if isinstance(error, Misfit):
                raise self._located(error, "the first reset") from None
            raise
        self._start_up_cpu = driver.envs.subprocess_cpu()

    @property
    def stepped(self) -> int:
        """About how many env steps have been taken. Another thread may watch it move."""
        return self.driver.steps * self.settings.envs + self.driver.envs.turn

    def collect(
        self, keep_going: Callable[[], bool] = lambda: True, wanted: int | None = None
    ) -> HandOff:
        """One rollout, or less if fewer samples are `wanted` or after a step `keep_going` fails."""
        envs, length = self.driver.envs, self.settings.rollout_length
        self.timer.note("acting", self.policy.version)
        if wanted:
            length = min(length, math.ceil(wanted / self.settings.columns))
        try:
            rollouts = self._roll_out(length, keep_going)
        except Misfit as error:
            raise self._located(error, f"step {self.driver.steps}") from None
        for _, each in (*rollouts.late, (0, rollouts.own)):
            self._check(each, rollouts.rows)
        episodes = self.driver.advance(rollouts.rows).total()
        self.sizes.append(rollouts.samples)
        self._collected += rollouts.samples
        self.timer.lap("transport")
        self.timer.note("collected", self.actor, len(self.sizes) - 1)
        usage = self.timer.usage(self._collected, envs.subprocess_cpu() - self._start_up_cpu)
        return HandOff(
            *(self.actor, len(self.sizes) - 1, self.policy.version, rollouts.own, episodes, usage),
            envs=self._own_counts(),
            late=rollouts.late,
            under_way=envs.under_way,
        )

    def skip(self, steps: int) -> int:
        """Steps each env as `collect` does, but hands nothing off. Returns the samples skipped."""
        skipped = 0
        while steps > 0:
            length = min(steps, self.settings.rollout_length)
            rollouts = self._roll_out(length, lambda: True)
            self.driver.advance(rollouts.rows)
            skipped, steps = skipped + rollouts.samples, steps - length
        return skipped

    @contextmanager
    def lending_envs(self) -> Iterator[None]:
        """Keeps what the envs do within the block out of this actor's timers and counts."""
        self.timer.lap("transport")
        phases, counts = self.timer.phases(), self._own_counts()
        try:
            yield
        except Misfit as error:
            raise self._located(error, "in evaluation") from None
        self.timer.lap("blocked")
        for phase, seconds in self.timer.phases().items():
            self.timer.move(seconds - phases.get(phase, 0.0), phase, "blocked")
        if counts and (now := self.driver.envs.counts()):
            self._lent_counts = now - counts

    def timed_step(self) -> TimedStep:
        """One step of every env, which goes into no rollout. Not to be mixed with `collect`."""
        driver, grid = self.driver, self.driver.grid
        row = driver.steps % len(grid.rewards)
        if not row:
            self.policy.begin_rollout(self._rng)
        before = self.timer.phases()
        try:
            driver.run(self.policy, range(row, row + 1))
        except Misfit as error:
            raise self._located(error, f"step {driver.steps}") from None
        after = self.timer.phases()
        stepping = after["env_step"] - before.get("env_step", 0.0)
        resetting = after.get("reset", 0.0) - before.get("reset", 0.0)
        samples, episodes = grid.samples(row), int(np.count_nonzero(grid.over[row]))
        if row + 1 == len(grid.rewards):
            driver.advance(row + 1)
        return TimedStep(stepping + resetting, resetting, samples, episodes)

    def close(self) -> None:
        self.driver.close()

    def _roll_out(self, length: int, keep_going: Callable[[], bool]) -> _Rollouts:
        """Takes `length` steps of the mean env, and packs them. The grid is not advanced."""
        driver, grid = self.driver, self.driver.grid
        self.policy.begin_rollout(self._rng)
        if driver.waits_for_all:
            rows = driver.run(self.policy, range(length), keep_going)
        else:
            quota = length * self.settings.envs
            rows = driver.run(self.policy, range(len(grid.rewards)), keep_going, quota)
        columns = self.policy.columns(rows)
        self.timer.lap("inference")
        own, late = (
            self._late.pack(grid, rows, columns, self.policy.version)
            if self._late
            else (grid.pack(rows, columns), ())
        )
        if memory := self.settings.policy.memory:
            own = own.in_sequences(memory.sequence_length)
            late = tuple((v, each.in_sequences(memory.sequence_length)) for v, each in late)
        return _Rollouts(rows, own, late)

    def _own_counts(self) -> EnvCounts | None:
        counts = self.driver.envs.counts()
        return counts - self._lent_counts if counts and self._lent_counts else counts

    def _located(self, error: Misfit, when: str) -> Misfit:
        env = "" if error.env is None else f"env {error.env}, "
        return Misfit(f"actor {self.actor}, {env}{when}: {error}")

    def _check(self, rollout: Rollout, steps: int) -> None:
        grid, first = self.driver.grid, self.driver.steps - steps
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
                    f"env {places[0][1] // (grid.agents or 1)}, step {first + places[0][0]}"
                    if len(places)
                    else f"an episode's end in steps {first} to {first + steps}"
                )
                raise Misfit(f"actor {self.actor}, {where}: the {field} is NaN or infinite")
