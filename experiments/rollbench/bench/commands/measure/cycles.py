"""Chooses the window of steady training over which a user's trainer is measured.

A trainer alternates between collecting steps and pausing to learn. The two together are a cycle.
The window leaves out start-up and covers whole cycles, so that it holds a fair share of both.
"""

from dataclasses import dataclass

import numpy as np

from rollbench.bench.commands.measure.counts import StepCounts, Stream
from rollbench.bench.commands.measure.inside.layout import (
    ENVS,
    EPISODES,
    MARK_SECONDS,
    ON_DEVICE,
    REPORTED,
    RESET_SECONDS,
    STEP_SECONDS,
    STEPS,
    TIME,
)
from rollbench.bench.commands.measure.roles import StreamRoles
from rollbench.core.data.spaces import Array
from rollbench.results.measure import CycleWindow

_WARM_UP = 0.2  # After a thread's first step, this fraction of --seconds counts as start-up.
_SHORT_PAUSE = 0.02  # A pause shorter than this fraction of the window does not end a cycle.
_OUTLIER_RATIO = 3  # A pause is an outlier if it is this many times as long as the next longest.
_STEADY_RATIO = 1.5  # The rates of a steady window's two halves differ by at most this factor.
_WAIT_FOR_PAUSE = 3  # If updates are invisible, wait this many times --seconds for a pause.


@dataclass(frozen=True)
class WindowChoice:
    """The best measurement window found so far, and the reasons not to trust it yet."""

    window: CycleWindow
    doubts: list[str]  # These are the window's weaknesses, which a longer run might remove.
    began: float  # This is the start of the window on the monotonic clock.
    is_pre_fill: bool  # The trainer has an optimizer, but has not used it since its first env step.


class _Timeline:
    """The step records of all training envs in time order, with the pause before each record."""

    def __init__(self, training: list[Stream], evaluation: list[Stream]) -> None:
        self.streams = training
        rows = np.concatenate([each.rows for each in training])
        order = rows[:, TIME].argsort()
        self.rows: Array = rows[order]
        self.owners = np.repeat(range(len(training)), [len(each.rows) for each in training])[order]
        self.times = self.rows[:, TIME]
        self.steps_before = np.append(0, self.rows[:, STEPS].cumsum())
        # `idle` is the time before each row in which no training env was stepping. It is split into
        # `evaluating`, which evaluation used, and `pauses`, in which the trainer did other work.
        self.idle = np.append(0, self.times[1:] - np.maximum.accumulate(_ends(self.rows))[:-1])
        self.idle = self.idle.clip(0)
        self.evaluating = np.minimum(self._evaluating(evaluation), self.idle)
        self.pauses = self.idle - self.evaluating

    def _evaluating(self, evaluation: list[Stream]) -> Array:
        first, last = np.full(len(self.times) + 1, np.inf), np.zeros(len(self.times) + 1)
        for stream in evaluation:
            following = np.searchsorted(self.times, stream.times)
            np.minimum.at(first, following, stream.times)
            np.maximum.at(last, following, _ends(stream.rows))
        seconds: Array = (last - first).clip(0)[:-1]
        return seconds

    def row_at(self, time: float) -> int:
        return min(int(np.searchsorted(self.times, time)), len(self.times) - 1)

    def rate(self, first: int, last: int) -> float:
        """Return the steps per second between two rows, leaving out evaluation's time."""
        seconds = self.times[last] - self.times[first] - self.evaluating[first + 1 : last + 1].sum()
        return float((self.steps_before[last] - self.steps_before[first]) / seconds)


def _ends(rows: Array) -> Array:
    busy = rows[:, STEP_SECONDS] + rows[:, RESET_SECONDS]
    ends: Array = rows[:, TIME] + np.maximum(busy, MARK_SECONDS)
    return ends


def choose_window(counts: StepCounts, roles: StreamRoles, seconds: float) -> WindowChoice | None:
    """Choose the best measurement window in the steps so far, or return None if none fits yet."""
    training = roles.having("training")
    if sum(len(each.rows) for each in training) < 3:
        return None
    timeline = _Timeline(training, roles.having("evaluation"))
    is_reported = training[0].origin == REPORTED  # The trainer reports only once it is learning.
    learned = None if is_reported else _learning_began(timeline, counts, seconds)
    start, doubts = _start(timeline, learned, seconds)
    edges = _edges(timeline, start)
    if len(edges) < 3:
        return None
    if not _is_steady(timeline, edges):  # The first half may be a pre-fill that was not detected.
        edges = edges[edges >= _middle(timeline, edges)]
        if len(edges) < 3 or not _is_steady(timeline, edges):
            doubts.append("the trainer's rate of env steps was still changing")
    evaluations = np.flatnonzero(timeline.evaluating > _SHORT_PAUSE * seconds)
    following = np.unique(np.searchsorted(edges, evaluations[evaluations >= start]))
    if len(following := following[following < len(edges)]) >= 2:
        edges = edges[following]
    elif _evaluation_matters(timeline, evaluations, edges):
        doubts.append("the measured window holds no whole cycle of training and evaluation")
    first, last = int(edges[0]), int(edges[-1])
    window = _summarize(timeline, first, last, saw_updates=is_reported or learned is not None)
    if window.seconds < seconds:
        doubts.append("the measured window is shorter than --seconds")
    if window.episodes < window.envs and not any(each.totals[ON_DEVICE] for each in training):
        doubts.append(
            "the window holds fewer episodes than envs, so it may miss the cost of resets"
        )
    if not is_reported and not _shows_learning(timeline, counts, learned, (first, last), seconds):
        doubts.append(
            "no learning was seen in the window, so the rate may be that of collection alone"
        )
    is_pre_fill = counts.has_optimizer and learned is None and not is_reported
    return WindowChoice(window, doubts, float(timeline.times[first]), is_pre_fill)


def _learning_began(timeline: _Timeline, counts: StepCounts, seconds: float) -> float | None:
    """Return the time of the first optimizer step after the replay's pre-fill, or None."""
    updates = counts.updates if len(counts.updates) else counts.optax_updates
    updates = updates[updates > timeline.times[0]]  # Earlier ones were pre-training.
    if not len(updates):
        return None
    # A trainer may also update a few times, and only then fill its replay.
    marks = np.append(updates, np.inf)
    collected = np.diff(timeline.steps_before[np.searchsorted(timeline.times, marks)])
    longest = int(collected.argmax())
    is_outlier = collected[longest] > _OUTLIER_RATIO * np.delete(collected, longest).max(initial=0)
    if is_outlier and _WARM_UP * seconds < marks[longest + 1] - marks[longest] < np.inf:
        return float(updates[longest + 1])
    return float(updates[0])


def _start(timeline: _Timeline, learned: float | None, seconds: float) -> tuple[int, list[str]]:
    """Return the index of the first row after the trainer's start-up, and any warnings about it."""
    times, pauses, doubts = timeline.times, timeline.pauses, []
    # Threads that come and go later do not restart the warm-up.
    most = max(len(each.rows) for each in timeline.streams)
    joined = max(each.times[0] for each in timeline.streams if len(each.rows) >= most / 2)
    start = timeline.row_at(max(joined + _WARM_UP * seconds, learned or 0))
    longest = start + int(pauses[start:].argmax())
    next_longest = np.delete(pauses[start:], longest - start).max(initial=0)
    if pauses[longest] > _OUTLIER_RATIO * max(next_longest, _SHORT_PAUSE * seconds):
        before = times[longest] - pauses[longest] - (learned or times[0])
        if times[-1] - times[longest] < 2 * before:
            doubts.append(
                "the trainer's longest pause occurred only once, and is left out of the rate"
            )
        start = longest
    return start, doubts


def _edges(timeline: _Timeline, start: int) -> Array:
    """Return the rows at which a cycle of collecting and learning begins.

    These are the rows that follow a long pause. If there are no long pauses, every row qualifies.
    """
    pauses = timeline.pauses[start:]
    recurring = np.sort(pauses)[-2:][0]
    elapsed = timeline.times[-1] - timeline.times[start]
    least = recurring / 2 if recurring > _SHORT_PAUSE * elapsed else 0
    return start + np.flatnonzero(pauses >= least)


def _middle(timeline: _Timeline, edges: Array) -> int:
    distances = abs(timeline.times[edges[1:-1]] - timeline.times[edges[[0, -1]]].mean())
    return int(edges[1:-1][distances.argmin()])


def _is_steady(timeline: _Timeline, edges: Array) -> bool:
    middle = _middle(timeline, edges)
    halves = timeline.rate(edges[0], middle), timeline.rate(middle, edges[-1])
    return max(halves) <= _STEADY_RATIO * min(halves)


def _evaluation_matters(timeline: _Timeline, evaluations: Array, edges: Array) -> bool:
    """Return whether evaluation, at its frequency so far, takes over 2% of the trainer's time."""
    if not len(evaluations):
        return False
    steps = timeline.steps_before
    between = np.diff(steps[evaluations], prepend=0)[-1]
    since_last = steps[-1] - steps[evaluations[-1]]
    cycle_seconds = max(between, since_last) / timeline.rate(*edges[[0, -1]])
    is_overdue = since_last > _OUTLIER_RATIO * between
    is_long = timeline.evaluating[evaluations[-1]] > _SHORT_PAUSE * cycle_seconds
    return bool(is_long and not is_overdue)


def _shows_learning(
    timeline: _Timeline,
    counts: StepCounts,
    learned: float | None,
    rows: tuple[int, int],
    seconds: float,
) -> bool:
    """Return whether the trainer appears to be learning between two rows, not just collecting."""
    first, last = rows
    if counts.has_optimizer:
        updates_in_halves, _ = np.histogram(counts.updates, 2, tuple(timeline.times[[first, last]]))
        return bool(updates_in_halves.all())
    if counts.has_optax:
        return learned is not None
    has_pauses = np.count_nonzero(timeline.pauses[first:] > _SHORT_PAUSE * seconds) >= 2
    return bool(has_pauses or np.ptp(timeline.times) >= _WAIT_FOR_PAUSE * seconds)


def _summarize(timeline: _Timeline, first: int, last: int, saw_updates: bool) -> CycleWindow:
    rows, owners = timeline.rows[first:last], timeline.owners[first:last]
    began, ended = timeline.times[[first, last]]
    seconds = ended - began
    _, thread_of = np.unique([each.thread for each in timeline.streams], return_inverse=True)
    steps, step, reset = (
        np.bincount(thread_of[owners], rows[:, n]) for n in (STEPS, STEP_SECONDS, RESET_SECONDS)
    )
    weights = steps if steps.any() else None
    return CycleWindow(
        began=began - timeline.times[0],
        seconds=seconds,
        steps=int(steps.sum()),
        episodes=int(rows[:, EPISODES].sum()),
        envs=copies_in([timeline.streams[each] for each in np.unique(owners)]),
        threads=int(np.count_nonzero(steps)),
        step_share=np.average(step, weights=weights) / seconds,
        reset_share=np.average(reset, weights=weights) / seconds,
        paused_share=timeline.idle[first + 1 : last + 1].sum() / seconds,
        evaluation_share=timeline.evaluating[first + 1 : last + 1].sum() / seconds,
        saw_updates=saw_updates,
    )


def copies_in(streams: list[Stream]) -> int:
    """Count the env copies in these streams. An env that is in several streams counts once."""
    largest_last = sorted(streams, key=lambda each: each.totals[ENVS])
    return int(sum({(s.process, s.instance): s.totals[ENVS] for s in largest_last}.values()))
