"""Decides when the measured window of a repeat opens and when it closes."""

import math
from dataclasses import dataclass

from rollbench.core.data.messages import Draw
from rollbench.core.metrics.coverage import Coverage
from rollbench.core.metrics.measurements import Repeat
from rollbench.runtime.learning import LearnerSession
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.rates import Edge, between

WARM_UP_UPDATES = 2
LEAST_UPDATES = 3
MANY_UPDATES = 10
LONGEST = 15
"""A repeat on an env with uneven step times may last up to this many times --seconds."""

_OPENINGS = 8  # the most candidate starts of the window that are noted within --seconds
_PART_ROUND = 0.05  # the share of a window's samples by which it may miss whole rounds


@dataclass(frozen=True)
class WindowTask:
    """The task of measuring throughput over one window of at least so many seconds."""

    seconds: float
    coverage: Coverage | None = None  # without it, every step is taken to cost the same
    quick_seconds: float = math.inf  # a shorter length that is enough if it holds many updates
    longest: float = LONGEST

    def is_long_enough(self, seconds: float, updates: int) -> bool:
        if updates >= MANY_UPDATES and seconds >= self.quick_seconds:
            return True
        return updates >= LEAST_UPDATES and seconds >= self.seconds

    def start(self, run: LearnerSession) -> "Window":
        return Window(self, run)


class Window:
    """The measured part of a repeat. Its two edges, the start and the end, are ends of updates.

    After the warm-up, it notes candidate starts. It closes once the time since one of them is long
    enough and holds a typical mix of steps, resets and pauses. That choice rests on the survey of
    the env alone, and never on the rates that are being measured.
    """

    def __init__(self, task: WindowTask, run: LearnerSession) -> None:
        self.stage = "warming up"
        self._task = task
        self._run = run
        self._openings: list[Edge] = []
        self._backlog_ends = math.inf  # in samples trained
        job = run.job
        self._updates_per_round = math.ceil(job.round_size / job.demand.samples_per_update)
        self._updates_per_rollout = math.ceil(
            job.round_size / job.actors / job.demand.samples_per_update
        )
        self._since_wait = 0
        self._lag_max = self._warm_up_lag = 0

    def reached(self, draw: Draw, waited: bool) -> bool:
        self._since_wait = since = 0 if waited else self._since_wait + 1
        # Where one round of rollouts feeds several updates, they come in bursts. Both edges go
        # on a burst's first update, so that the window holds whole bursts and their waits.
        # If the learner never waits, the edges are a whole number of rollouts apart.
        steady = since >= self._updates_per_round and since % self._updates_per_rollout == 0
        on_edge = waited or steady
        if not self._openings:
            if self._warm(draw, waited) and on_edge:
                self._openings.append(Edge.of(self._run, draw.stats.backlog))
                self.stage = "measuring"
            return False
        self._lag_max = max(self._lag_max, draw.stats.lag_max)
        if not on_edge:
            return False
        now = self._run.timer.clock()
        if opening := self._choose_opening(now, waited, draw.stats.backlog):
            self._edges = opening, Edge.of(self._run, draw.stats.backlog)
            return True
        if self._task.coverage and now - self._openings[-1].time >= self._task.seconds / _OPENINGS:
            self._openings.append(Edge.of(self._run, draw.stats.backlog))
        return False

    def state(self) -> LearnerState:
        return LearnerState(self.stage, self._run.totals, self._run.timer.phases())

    def figures(self) -> Repeat:
        return between(*self._edges, self._run, self._lag_max, self._task.coverage)

    def _choose_opening(self, now: float, waited: bool, backlog: float) -> Edge | None:
        """Return the start of a valid window that ends now, or None if measuring must go on."""
        totals, coverage = self._run.totals, self._task.coverage
        edges = [
            edge
            for edge in self._openings
            if self._task.is_long_enough(now - edge.time, totals.updates - edge.totals.updates)
            and (not waited or self._whole_rounds(totals.trained - edge.totals.trained))
        ]
        if not edges or coverage is None:
            return next(iter(edges), None)
        job, first = self._run.job, edges[0]
        starts = [job.steps_per_env(edge.delivered) for edge in edges]
        end, spent = job.steps_per_env(totals.trained + backlog), now - first.time
        limit = self._task.longest * self._task.seconds
        for edge, start in zip(edges, starts, strict=True):
            enough = totals.trained - edge.totals.trained >= coverage.least_samples
            if coverage.spanned(start, end) and (enough or spent >= limit):
                return edge
        # Measuring for longer helps only if a whole cycle of the env fits within the time limit.
        needed = max(end, max(starts[0], coverage.settled) + coverage.cycle)
        if spent * coverage.seconds(starts[0], needed) / coverage.seconds(starts[0], end) < limit:
            return None
        settled = [e for e, start in zip(edges, starts, strict=True) if start >= coverage.settled]
        return (settled or edges)[0]

    def _whole_rounds(self, samples: float) -> bool:
        """Return whether these samples are close to a whole number of rollouts from every actor.

        Actors tend to deliver at the same moment, so a window with part of a round is biased.
        """
        size = self._run.job.round_size
        left_over = abs(samples - size * round(samples / size))
        return self._updates_per_round == 1 or left_over <= _PART_ROUND * samples

    def _warm(self, draw: Draw, waited: bool) -> bool:
        """Return whether every actor has delivered, the backlog of start-up is used up, and the
        policy lag has settled.
        """
        totals = self._run.totals
        # With one batch prefetched, the third is drawn as the first update ends: what is queued
        # behind it piled up during start-up.
        if totals.updates == WARM_UP_UPDATES + 1:
            self._backlog_ends = totals.trained + draw.stats.backlog
        consumed = waited or totals.trained >= self._backlog_ends
        # Behind a slow learner, the lag grows with each update until it meets its bound.
        is_bounded = math.isfinite(self._run.job.demand.outstanding_limit)
        is_growing = is_bounded and not waited and draw.stats.lag_max > self._warm_up_lag
        self._warm_up_lag = max(self._warm_up_lag, draw.stats.lag_max)
        has_begun = totals.updates >= WARM_UP_UPDATES and draw.all_actors_seen
        return has_begun and consumed and not is_growing
