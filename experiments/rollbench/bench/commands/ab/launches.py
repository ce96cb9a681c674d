"""Times BASE against NEW on one workload, in two or three launches of fresh processes."""

import time

from rollbench.analysis.compare import paired
from rollbench.bench.commands.ab.remote import SideFailed
from rollbench.bench.commands.ab.side import Workload
from rollbench.bench.commands.ab.sides import Sides
from rollbench.results.ab import AbResult, Effort
from rollbench.results.figures import counted

_PAIR_SECONDS = 0.3  # The least duration of a pair, for both sides together.
# The budget is divided into a number of pairs between these bounds.
_MOST_PAIRS, _LEAST_PAIRS = 1000, 10
_LAUNCH_SECONDS = 3.0  # The least duration of a launch.
_LAUNCHES = 2  # A third launch is added if these two disagree.
_PROFILE_SECONDS = 4.0
# If the env takes less than this fraction of the time, a pair does not wait for episodes to end.
_LEAST_ENV_SHARE = 0.25


class Launches:
    """Measures pairs of timings for up to `budget` seconds, and stores them and their verdict."""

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
                self._sides.progress.announce("Restarting BASE and NEW, to confirm the speed ratio")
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
            found.append(
                "The speed ratio of NEW to BASE changed when their processes were restarted. "
                "Raise --budget."
            )
        elif not result.pairs[-1].launch:
            found.append(
                "There was no time to confirm the speed ratio in fresh processes. Raise --budget."
            )
        if self._env_matters and not paired.episodes_ended(result):
            found.append("No episode ended, so resets were not timed. Raise --budget.")
        return found

    def profile(self) -> None:
        """Profile both versions for one more pair, to find the functions whose cost changed."""
        self._sides.progress.announce("Profiling BASE and NEW")
        least = min(_PROFILE_SECONDS, max(2 * self._least, self._budget / _LEAST_PAIRS))
        try:
            self._sides.call("start_profile")
            self._pairs.pair(least, least + self._most)
            found = self._sides.call("functions")
        except SideFailed as error:  # The env may itself use SIGALRM, which the profiler needs.
            self._result.warnings.append(f"Could not profile BASE and NEW: {error.reason}")
            return
        self._result.base.functions, self._result.new.functions = found

    def _choose_pair_length(self) -> None:
        """Decide whether each pair of timings should run until its episodes end.

        Whole episodes give every pair its share of resets. Pairs have a fixed duration instead if
        episodes are so long that too few pairs would fit the budget, or if the env takes so little
        of the time that resets hardly matter. The trial pairs also serve as the warm-up.
        """
        first = self._pairs.pair(self._least, self._least)
        self._env_matters = max(map(_env_share, (first.base, first.new))) >= _LEAST_ENV_SHARE
        longest = max(2 * self._least, self._budget / _LEAST_PAIRS)
        if self._env_matters and self._pairs.pair(self._least, longest).whole:
            self._most = longest

    def _take_pairs(self, launch: int) -> None:
        """Measure pairs until this launch's share of the budget is spent, or it can stop early."""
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
