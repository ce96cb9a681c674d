"""Steps the env: once to time and inspect it, and once beside a twin to test its seeding."""

import copy
import time
from contextlib import suppress
from statistics import fmean, median
from typing import Any

import numpy as np

from rollbench.bench.checking.inspection import Inspector
from rollbench.bench.checking.structure import leaves
from rollbench.bench.checking.subject import Subject
from rollbench.core.timers import PhaseTimer
from rollbench.results.checkup import Cost

_LEAST_STEPS = 3
_MOST_STEPS = 5000
_MOST_TWIN_STEPS = 1000
_SEEDING_SHARE = 0.5  # of the seconds


class Trial:
    """`when` says how far it got, for the watchdog, and for the message if the env breaks."""

    def __init__(self, subject: Subject, cost: Cost, seed: int, seconds: float) -> None:
        self.inspector = Inspector(subject)
        self.when = ""
        self._subject = subject
        self._cost = cost
        self._seed = seed
        self._seconds = seconds
        self._timer = PhaseTimer()

    def time_and_inspect(self) -> None:
        subject, cost, timer = self._subject, self._cost, self._timer
        self.when = "at the first reset"
        subject.action_space.seed(self._seed)
        timer.restart()
        obs = _finished(subject.reset(self._seed))
        cost.first_reset = timer.lap("reset")
        self.inspector.observation(obs, self.when)
        resets: list[float] = []
        cost.first_step = self._step(resets)

        timer.restart()
        steps, deadline = [], time.perf_counter() + self._seconds
        while self._goes_on(cost.steps, _MOST_STEPS, deadline):
            steps.append(self._step(resets))
        timer.lap("blocked")
        usage = timer.usage(0)
        cost.step, cost.step_p99 = fmean(steps), float(np.percentile(steps, 99))
        # Time spent queuing for a core is not the env's waiting.
        idle = usage.seconds - usage.cpu - usage.starved
        cost.waiting = min(1.0, max(0.0, idle / (sum(steps) + sum(resets))))

        if not resets:
            self.when = "at a second reset"
            timer.lap("blocked")
            _finished(subject.reset(self._seed))
            resets.append(timer.lap("reset"))
        cost.reset = median(resets)

    def first_difference(self, twin: Subject) -> str | None:
        """When two envs with one seed and the same actions first differ, if they do.

        They take turns, as an actor's envs do, which also exposes state that they share.
        """
        pair = (self._subject, twin)
        deadline = time.perf_counter() + _SEEDING_SHARE * self._seconds
        self.when = "at a reset with the same seed"
        if self._differ([self._copied(each.reset(self._seed)) for each in pair]):
            return self.when
        taken = 0
        while self._goes_on(taken, _MOST_TWIN_STEPS, deadline):
            taken += 1
            self.when = f"at step {taken:,} beside a second copy"
            action, outcomes = self._subject.random_action(), []
            for each in pair:
                step = each.step(copy.deepcopy(action))
                outcome = [*self._copied(step.obs), np.array(step.reward), np.array(step.done)]
                if each.needs_reset(step):
                    outcome += self._copied(each.reset_after(step))
                outcomes.append(outcome)
            if self._differ(outcomes):
                return f"at step {taken:,}"
        return None

    def _step(self, resets: list[float]) -> float:
        subject, cost, timer = self._subject, self._cost, self._timer
        self.when = f"at step {cost.steps + 1:,}"
        action = subject.random_action()
        timer.lap("blocked")
        step = subject.step(action)
        _finished((step.obs, step.reward, step.terminated))
        seconds = timer.lap("env_step")
        self.inspector.step(step, self.when)
        subject.require_final_obs(step)
        cost.steps += 1
        cost.episodes += int(np.count_nonzero(step.done))
        if subject.needs_reset(step):
            self.when = f"at the reset after step {cost.steps:,}"
            timer.lap("blocked")
            obs = _finished(subject.reset_after(step))
            resets.append(timer.lap("reset"))
            self.inspector.observation(obs, self.when)
        return seconds

    def _copied(self, obs: Any) -> list[Any]:
        parts = leaves(self._subject.observation_space, obs, "obs")
        return [np.array(value) if space.shape is not None else None for _, space, value in parts]

    @staticmethod
    def _differ(outcomes: list[list[Any]]) -> bool:
        first, second = ([a.tobytes() for a in each if a is not None] for each in outcomes)
        return first != second

    @staticmethod
    def _goes_on(steps: int, most: int, deadline: float) -> bool:
        return steps < _LEAST_STEPS or (steps < most and time.perf_counter() < deadline)


def _finished(value: Any) -> Any:
    """Waits for arrays that are computed in the background, as JAX's are."""
    if isinstance(value, dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            _finished(part)
    elif not isinstance(value, np.ndarray | float | int) and hasattr(value, "__array__"):
        with suppress(TypeError):  # the inspector says so
            np.asarray(value)
    return value
