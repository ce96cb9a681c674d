"""Collects an actor's rollouts by stepping its envs with the policy."""

import math
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.policies.halves import HalvedPolicy
from rollbench.actors.policies.network import NetworkPolicy
from rollbench.actors.stepping.driver import EnvDriver
from rollbench.actors.stepping.interface import EVERY_ENV, Readiness
from rollbench.actors.stepping.late_steps import LateSteps
from rollbench.actors.stepping.out_of_memory import explaining_memory
from rollbench.core.data.env_counts import EnvCounts
from rollbench.core.data.messages import HandOff
from rollbench.core.data.rollout import Rollout
from rollbench.core.errors import Misfit
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.core.models.policy import ALONE, NetworkSource, Place, Policy, PolicySpec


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
        """Return the number of samples in one step of all envs, if every agent is present."""
        return self.envs * self.environment.width

    @property
    def rollout_size(self) -> int:
        return self.columns * self.rollout_length

    @property
    def rows(self) -> int:
        """Return the largest number of times that the policy can be called in one rollout."""
        return math.ceil(self.rollout_length * self.envs / self.readiness.least(self.envs))


class TimedStep(NamedTuple):
    """The duration and outcome of one step of all of an actor's envs."""

    seconds: float  # time spent in the envs, including resets
    reset_seconds: float  # the part of `seconds` that was spent in resets
    samples: int
    episodes: int  # the number of episodes that ended in this step


class _Rollouts(NamedTuple):
    """The samples of one collection, grouped by the version of the weights that acted."""

    rows: int  # the number of grid rows that were filled
    own: Rollout  # the steps whose actions the current weights chose
    # Steps whose actions were chosen by older weights, as (version, rollout) pairs.
    late: tuple[tuple[int, Rollout], ...]

    @property
    def samples(self) -> int:
        return len(self.own) + sum(len(rollout) for _, rollout in self.late)


class Collector:
    """Steps one actor's envs with its policy, and returns numbered rollouts.

    Load weights into `policy`, and then call `collect`. The caller must book the time between two
    calls on `timer`.
    """

    def __init__(
        self,
        settings: CollectorSettings,
        actor: int,
        seeds: np.random.SeedSequence,
        place: Place = ALONE,
        networks: NetworkSource | None = None,
    ) -> None:
        rows, envs, environment = settings.rows, settings.envs, settings.environment
        self.actor, self.settings = actor, settings
        self.timer = PhaseTimer()
        self._networks = networks
        self.policy = self._halved_policy(place) or self.build_policy(settings.policy, rows, place)
        self.sizes = array("q")  # the samples in each hand-off, by sequence number
        self._collected = 0
        self._lent_counts: EnvCounts | None = None  # the steps taken during evaluation
        self._space = space = environment.spaces.observations
        self._floats = [  # the parts that could hold a NaN
            (index, part.title)
            for index, part in enumerate(space.parts)
            if np.dtype(part.dtype).kind == "f"
        ]
        env_seeds, action_seeds, self.evaluation_seeds = seeds.spawn(3)
        self._rng = np.random.default_rng(action_seeds)
        first = settings.first_index + place.slot * envs
        with explaining_memory(environment, envs):
            self.driver = driver = EnvDriver(
                environment, envs, rows, self.timer, env_seeds, first, settings.readiness
            )
        self._late = LateSteps() if environment.agents or not driver.waits_for_all else None
        try:
            with explaining_memory(environment, envs):
                driver.reset(env_seeds)
                if networks is None and environment.acts_on_device(settings.policy):
                    driver.prepare_device_loop(settings.policy)
                else:
                    driver.compile_step()
        except BaseException as error:
            self.close()
            if isinstance(error, Misfit):
                raise self._located(error, "the first reset") from None
            raise
        self._start_up_cpu = driver.envs.subprocess_cpu()

    @property
    def stepped(self) -> int:
        """Return the approximate number of env steps taken so far."""
        return self.driver.steps * self.settings.envs + self.driver.envs.turn

    @property
    def env_memory(self) -> int | None:
        """The bytes that a tensor simulator and its rollout need on their device, if known."""
        return self.driver.device_loop.memory() if self.driver.device_loop else None

    def progress(self) -> tuple[int, int]:
        """Return a value that keeps changing unless an env hangs. A watchdog thread reads it."""
        return self.stepped, self._networks.waits if self._networks else 0

    def build_policy(self, spec: PolicySpec, steps: int, place: Place = ALONE) -> Policy:
        """Build a policy for these envs, whose network runs wherever this actor's networks do."""
        rows = self.settings.columns
        network = self._networks(spec, rows) if self._networks else None
        return spec.build(steps, rows, place, network)

    def collect(
        self, keep_going: Callable[[], bool] = lambda: True, wanted: int | None = None
    ) -> HandOff:
        """Collect one rollout, and return it as a hand-off for the replay.

        The rollout is shorter if fewer samples are `wanted`, or if `keep_going`, which is called
        after each step, returns false.
        """
        envs, length = self.driver.envs, self.settings.rollout_length
        self.timer.note("acting", self.policy.version)
        if wanted:
            length = min(length, math.ceil(wanted / self.settings.columns))
        try:
            with explaining_memory(self.settings.environment, self.settings.envs):
                rollouts = self._roll_out(length, keep_going)
        except Misfit as error:
            raise self._located(error, f"step {self.driver.steps}") from None
        for _, each in (*rollouts.late, (0, rollouts.own)):
            self._check_finite(each, rollouts.rows)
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
        """Advance each env by `steps` steps and discard the samples. Return how many there were."""
        skipped = 0
        while steps > 0:
            length = min(steps, self.settings.rollout_length)
            rollouts = self._roll_out(length, lambda: True)
            self.driver.advance(rollouts.rows)
            skipped, steps = skipped + rollouts.samples, steps - length
        return skipped

    @contextmanager
    def lending_envs(self) -> Iterator[None]:
        """Lend the envs to an evaluation for the duration of the block.

        The block's time is booked as "blocked", and its steps are left out of the actor's counts.
        """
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
        """Step every env once and return the timing, without storing the step in a rollout.

        On a simulator's own device, where one step cannot be timed alone, this takes a whole
        rollout. Do not call both this method and `collect` on the same collector.
        """
        driver, grid = self.driver, self.driver.grid
        row, stop = driver.steps % len(grid.rewards), len(grid.rewards)
        if not row:
            self.policy.begin_rollout(self._rng)
        before = self.timer.phases()
        try:
            if driver.device_loop and isinstance(self.policy, NetworkPolicy):
                driver.run_on_device(self.policy, stop)
            else:
                stop = driver.run(self.policy, range(row, row + 1))
        except Misfit as error:
            raise self._located(error, f"step {driver.steps}") from None
        after = self.timer.phases()
        stepping = after["env_step"] - before.get("env_step", 0.0)
        resetting = after.get("reset", 0.0) - before.get("reset", 0.0)
        samples = sum(map(grid.samples, range(row, stop)))
        episodes = int(np.count_nonzero(grid.over[row:stop]))
        if stop == len(grid.rewards):
            driver.advance(stop)
        return TimedStep(stepping + resetting, resetting, samples, episodes)

    def close(self) -> None:
        self.driver.close()

    def _halved_policy(self, place: Place) -> Policy | None:
        """Build a policy whose halves overlap, if envs step in turn and a server acts for them."""
        settings, environment = self.settings, self.settings.environment
        in_turn = environment.vectorization == "sync" and not environment.agents
        if not (self._networks and self._networks.prefetches and in_turn) or settings.envs % 2:
            return None
        spec, envs = settings.policy, settings.envs // 2
        first, second = (
            spec.build(
                settings.rows,
                envs,
                Place(2 * place.slot + half, 2 * place.actors),
                self._networks(spec, envs),
            )
            for half in (0, 1)
        )
        assert isinstance(first, NetworkPolicy) and isinstance(second, NetworkPolicy)
        return HalvedPolicy(first, second, settings.envs)

    def _roll_out(self, length: int, keep_going: Callable[[], bool]) -> _Rollouts:
        """Step the envs `length` times on average, and pack the steps into rollouts.

        The caller must advance the grid afterwards.
        """
        driver, grid = self.driver, self.driver.grid
        self.policy.begin_rollout(self._rng)
        if driver.device_loop and isinstance(self.policy, NetworkPolicy):
            rows = driver.run_on_device(self.policy, length, keep_going)
        elif driver.waits_for_all:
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
        """Return a copy of the error whose message names the actor, the env and the step."""
        env = "" if error.env is None else f"env {error.env}, "
        return Misfit(f"actor {self.actor}, {env}{when}: {error}")

    def _check_finite(self, rollout: Rollout, steps: int) -> None:
        """Raise `Misfit` if the rollout has an observation or reward that is NaN or infinite."""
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
