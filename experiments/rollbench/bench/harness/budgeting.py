"""Fits a sweep into a budget of seconds, and spends them where the answer is least clear."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from rollbench.analysis.recommendation import by_problem, measured, undecided
from rollbench.bench.harness import short_windows
from rollbench.bench.harness.durations import Pace, rounded
from rollbench.bench.harness.points import PlannedPoint
from rollbench.bench.harness.setup import Setup
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.results.figures import joined
from rollbench.runtime.window import WindowTask

# These are shares of the budget.
_STARTING = 0.4  # the most that starting the actors may take
_SURVEY = 1 / 150  # sets the length of the survey, which takes 5 to 15 times this
_WINDOW = 1 / 60
_OVERRUN = 0.08  # how far the last repeat may be expected to run past the end

_SHORTEST_WINDOW, _LONGEST_WINDOW, _PILOT_SECONDS = 0.5, 10.0, 3.0
_ACTOR_START_CPU = 1.3  # the CPU seconds that a new actor needs for its imports
_SHUTDOWN_SECONDS, _FORECAST_SECONDS, _RESTART_SECONDS = 2.5, 6.0, 15.0
_PASSES = 3  # A batch is halved until every point can be measured this many times.
_SIZES = {"batch_size", "minibatch_size", "rollout_length", "prefill"}
_MOST_REPEATS, _MOST_PILOTS = 1000, 2

WindowFor = Callable[[PlannedPoint], WindowTask]


class Budget:
    """The time that one `sweep --budget` has left, and what it has learned of a repeat's length."""

    def __init__(self, seconds: float, given: Mapping[str, Any]) -> None:
        """Start the clock. `given` holds the settings as the user gave them, without defaults."""
        self.seconds = seconds
        self.pace: Pace | None = None
        self._most_actors, self._start_seconds = math.inf, 0.0
        self._given = {name for name, value in given.items() if value is not None}
        closing = _SHUTDOWN_SECONDS + _FORECAST_SECONDS * bool(given.get("forecast"))
        self._deadline = time.monotonic() + seconds - closing
        self._resumed, self._most_repeats = False, _MOST_REPEATS
        self._took: dict[str, float] = {}  # the seconds of each point's latest repeat, by its name

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def survey_seconds(self) -> float:
        return _SURVEY * self.seconds

    def fitted(self, settings: Settings, earlier: Mapping[str, Any] | None) -> Settings:
        """Choose the length of a window. A resumed sweep keeps the choices in `earlier`."""
        self._resumed = earlier is not None
        if earlier is not None:
            chosen = ({"seconds"} | _SIZES) - self._given
            return settings.overridden({name: earlier.get(name) for name in chosen})
        if "repeats" in self._given:
            self._most_repeats = settings.repeats
        if "seconds" in self._given:
            return settings
        seconds = round(min(max(_WINDOW * self.seconds, _SHORTEST_WINDOW), _LONGEST_WINDOW), 1)
        quick = {} if "quick_seconds" in self._given else {"quick_seconds": seconds}
        return settings.overridden({"seconds": seconds} | quick)

    def limit_actors(self, fewest: int, cores: float) -> float:
        """Return the most actors that there is time to start, and measure no more than those."""
        self._most_actors = max(fewest, _STARTING * self.seconds * cores / _ACTOR_START_CPU)
        self._start_seconds = _ACTOR_START_CPU / cores
        return self._most_actors

    def may_shrink(self, varied: Collection[str]) -> bool:
        """Return whether the batch is rollbench's to choose, and is the same at every point."""
        differs = any(name in _SIZES or Settings.changes_the_problem(name) for name in varied)
        return not (self._resumed or differs or self._given & _SIZES)

    def fitting_sizes(
        self, setup: Setup, window: WindowTask, entries: int, pilot: Callable[[Job], Pace | None]
    ) -> dict[str, Any]:
        """Return smaller sizes if they are needed for three repeats of each point, and else none.

        `pilot` measures the pace of a job. It is called only if a cautious guess does not fit.
        """
        self.pace = _cautious_pace(setup.jobs[0], window)
        if not _smaller_sizes(setup, window, self.pace, self.left / (_PASSES * entries)):
            return {}
        tried = _smaller_sizes(setup, window, self.pace, _PILOT_SECONDS)
        for _ in range(_MOST_PILOTS):
            self.pace = pilot(setup.plan(setup.points[0] | tried)) or self.pace
            sizes = _smaller_sizes(setup, window, self.pace, self.left / (_PASSES * entries))
            # A sample costs more in a smaller batch, so a larger pilot may show room for more.
            if sizes.get("batch_size", 0) <= tried.get("batch_size", 0):
                break
            tried = sizes
        return sizes

    def turns(
        self, entries: Sequence[PlannedPoint], window_for: WindowFor
    ) -> Iterator[PlannedPoint]:
        """Yield the point to measure next, for as long as one fits into the time that is left."""
        while True:
            room = self.left + _OVERRUN * self.seconds
            open_ = [
                each
                for each in entries
                if not each.given_up
                and len(each.point.repeats) < self._most_repeats
                and each.job.actors <= self._most_actors
            ]
            fitting = [each for each in open_ if self._seconds(each, window_for) <= room]
            if not measured(each.point for each in entries):
                fitting = (
                    fitting or [each for each in open_ if not each.baseline][-1:]
                )  # Without one figure there would be no answer.
            elif self.left <= 0:
                return
            if not fitting:
                return
            unclear = self._unclear(entries)
            entry = min(fitting, key=lambda each: _urgency(each, each in unclear))
            began = time.monotonic()
            yield entry
            self._took[entry.name] = time.monotonic() - began
            if entry.point.repeats and not entry.baseline:
                self.pace = Pace.of_repeat(entry.point.repeats[-1])

    def unsettled(self, entries: Sequence[PlannedPoint], window_for: WindowFor) -> str | None:
        """Say what more time would settle, or return None if the answer is clear."""
        least = min(2, self._most_repeats)
        thin = [each for each in entries if len(each.point.repeats) < least and not each.given_up]
        unclear = [each for each in self._unclear(entries) if each not in thin]
        if not (thin or unclear):
            return None
        # Doubling a point's repeats narrows its interval by about a third.
        needed = {each.name: _PASSES - len(each.point.repeats) for each in thin}
        needed |= {each.name: len(each.point.repeats) for each in unclear}
        seconds = sum(needed[e.name] * self._seconds(e, window_for) for e in (*thin, *unclear))
        aims = [f"finish measuring {joined([each.name for each in thin])}"] * bool(thin)
        if len(unclear) > 1:
            aims.append(f"help to choose between {joined([each.name for each in unclear])}")
        if not aims:
            return None
        starting = self._start_seconds * max(each.job.actors for each in entries)
        more = 10 * math.ceil(max(seconds + starting + _RESTART_SECONDS, starting / _STARTING) / 10)
        return f"Another {rounded(more)} would {joined(aims)}. Add --resume --budget {more}."

    def _unclear(self, entries: Sequence[PlannedPoint]) -> list[PlannedPoint]:
        points = by_problem(each.point for each in entries if not each.baseline).values()
        unclear = [point for alike in points for point in undecided(alike)]
        return [each for each in entries if any(each.point is point for point in unclear)]

    def _seconds(self, entry: PlannedPoint, window_for: WindowFor) -> float:
        if entry.name in self._took:
            return self._took[entry.name]
        pace = self.pace
        if entry.point.repeats and not entry.baseline:
            pace = Pace.of_repeat(entry.point.repeats[-1])
        return pace.repeat_seconds(entry.job, window_for(entry)) if pace else 0.0


def _urgency(entry: PlannedPoint, is_unclear: bool) -> tuple[float, bool, int]:
    """Rank a point; the lowest is measured next.

    Every point first gets three repeats, in turns. After that, a point that could change the answer
    gets three repeats for each one of the others.
    """
    repeats = len(entry.point.repeats)
    further = max(0, repeats - _PASSES + 1)
    rank = min(repeats, _PASSES - 1) + further * (1 if is_unclear else 3)
    return rank, entry.baseline, -entry.job.actors


def _cautious_pace(job: Job, window: WindowTask) -> Pace:
    """Return a pace from the survey of the env, as if a torch network were slow."""
    learning = 3 / short_windows.SLOW_NETWORK_RATE if job.collector.policy.encoder else 0.0
    return Pace(window.coverage.sample_seconds if window.coverage else 1e-4, learning=learning)


def _smaller_sizes(setup: Setup, window: WindowTask, pace: Pace, seconds: float) -> dict[str, Any]:
    """Halve the batch and the rollouts until a repeat of each point takes about `seconds`."""

    def mean_seconds(jobs: list[Job]) -> float:
        return fmean(pace.repeat_seconds(job, window) for job in jobs)

    changes: dict[str, Any] = {}
    jobs = setup.jobs
    while mean_seconds(jobs) > seconds:
        half = short_windows.halved(jobs[-1], keep_minibatch=False)
        # Once the rollouts are as short as they can be, a slow learner still gains from less.
        if not (half := half or short_windows.half_batch(jobs[-1], keep_minibatch=False)):
            break
        half = changes | half
        try:
            smaller = [setup.plan(point | half) for point in setup.points]
        except BadInput:
            break
        if mean_seconds(smaller) > 0.9 * mean_seconds(jobs):
            break  # The window itself is now most of a repeat.
        changes, jobs = half, smaller
    return changes
