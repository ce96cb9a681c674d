"""Measures one workload: takes pairs in two or three launches, and profiles a difference."""

import time

from rollbench.analysis.compare import paired
from rollbench.bench.commands.ab.remote import SideFailed
from rollbench.bench.commands.ab.side import Workload
from rollbench.bench.commands.ab.sides import Sides
from rollbench.results.ab import AbResult, Effort
from rollbench.results.figures import counted

_PAIR_SECONDS = 0.3  # A pair takes at least this long, for both sides together.
_MOST_PAIRS, _LEAST_PAIRS = 1000, 10  # The budget is divided into between these many.
_LAUNCH_SECONDS = 3.0  # A launch takes at least this long.
_LAUNCHES = 2  # There is one more if they differ.
_PROFILE_SECONDS = 4.0
_LEAST_ENV_SHARE = 0.25  # Below this share of the time, pairs do not wait for episodes to end.


class Launches:
    """Fills in a result's pairs and verdict, within `budget` seconds of pairs."""

    def __init__(self, sides: Sides, result: AbResult, workload: Workload, budget: float) -> None:
        self._sides, self._result, self._workload, self._budget = sides, result, workload, budget
        self._least = self._most = max(_PAIR_SECONDS, budget / _MOST_PAIRS)
        self._may_relaunch = budget >= _LAUNCHES * _LAUNCH_SECONDS
        self._pairs = sides.warmed_up(workload, result.paced)
        self._choose_pair_length()

    def measure(self) -> None:
        result = self._result
        for launch in range(_LAUNCHES + 1):
            if launch:
                self._sides.progress.announce("Starting both sides again, to confirm the ratio")
                self._sides.restart()
                self._pairs = self._sides.warmed_up(self._workload, result.paced)
                self._pairs.pair(self._least, self._most)  # The first episodes may be unusual.
            self._take_pairs(launch)
            wanted = launch + 1 < _LAUNCHES or paired.launches_differ(result)
            if not wanted or result.scope_seconds + _LAUNCH_SECONDS > self._budget:
                break

    def warnings(self) -> list[str]:
        result, found = self._result, []
        if paired.launches_differ(result):
            found.append("New processes gave another ratio than the first. Raise --budget.")
        elif not result.pairs[-1].launch:
            found.append("There was no time to confirm this in new processes. Raise --budget.")
        if self._env_matters and not paired.episodes_ended(result):
            found.append("No episode ended, so resets were not timed. Raise --budget.")
        return found

    def profile(self) -> None:
        self._sides.progress.announce("Profiling both sides")
        least = min(_PROFILE_SECONDS, max(2 * self._least, self._budget / _LEAST_PAIRS))
        try:
            self._sides.call("start_profile")
            self._pairs.pair(least, least + self._most)
            found = self._sides.call("functions")
        except SideFailed as error:  # The env may have a use of its own for the sampler's signal.
            self._result.warnings.append(f"There is no profile: {error.reason}")
            return
        self._result.base.functions, self._result.new.functions = found

    def _choose_pair_length(self) -> None:
        """Pairs hold whole episodes, so that each has its share of resets, if that is possible.

        Long episodes would leave too few pairs. So would a large network, beside which resets
        matter little. The pairs that decide this also serve as the warm-up.
        """
        first = self._pairs.pair(self._least, self._least)
        self._env_matters = max(map(_env_share, (first.base, first.new))) >= _LEAST_ENV_SHARE
        longest = max(2 * self._least, self._budget / _LEAST_PAIRS)
        if self._env_matters and self._pairs.pair(self._least, longest).whole:
            self._most = longest

    def _take_pairs(self, launch: int) -> None:
        result, began, before = self._result, time.monotonic(), self._result.seconds
        is_first = self._may_relaunch and not launch
        while True:
            pair = self._pairs.pair(self._least, self._most)
            pair.launch, elapsed = launch, time.monotonic() - began
            result.pairs.append(pair)
            result.seconds = before + elapsed
            paired.conclude(result)
            self._sides.progress.state = self._state()
            if result.scope_seconds >= self._budget / (2 if is_first else 1):
                return
            if elapsed >= _LAUNCH_SECONDS and paired.latest_launch_is_enough(result):
                differ = launch < _LAUNCHES and paired.launches_differ(result)
                saw_resets = paired.episodes_ended(result) >= self._workload.envs
                clear = paired.is_clear(result) and (saw_resets or not self._env_matters)
                if is_first or differ or clear:
                    return

    def _state(self) -> str:
        result = self._result
        interval = "" if result.low is None else f" ({result.low:.3f} to {result.high:.3f})"
        return (
            f"{counted(len(result.pairs), 'pair')}, {result.seconds:.0f} of {result.budget:g} s: "
            f"NEW ÷ BASE is {result.ratio:.3f}{interval}"
        )


def _env_share(effort: Effort) -> float:
    return (effort.phases.get("env_step", 0.0) + effort.phases.get("reset", 0.0)) / effort.seconds
