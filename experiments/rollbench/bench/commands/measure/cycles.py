"""Chooses a window of steady training in a trainer's steps. docs/measure.md has the method."""

from dataclasses import dataclass

import numpy as np

from rollbench.bench.commands.measure.counts import Counts, Stream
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
from rollbench.bench.commands.measure.roles import Roles
from rollbench.core.data.spaces import Array
from rollbench.results.measure import CycleWindow

_WARM_UP = 0.2  # of --seconds, after a thread's first step
_SLIGHT = 0.02  # of a window: a shorter pause may be cut anywhere
_LONE = 3  # times the next longest pause
_UNSTEADY = 1.5  # from one half's rate to the other's
_UNSEEN = 3  # times --seconds, to wait for a pause where updates cannot be seen


@dataclass(frozen=True)
class Choice:
    span: CycleWindow
    doubts: list[str]  # which more time might clear
    began: float  # by the monotonic clock
    is_pre_fill: bool  # The trainer has an optimizer, which has not stepped along with its envs.


class _Timeline:
    """The rows of all of training's streams in order of time, and what came before each."""

    def __init__(self, training: list[Stream], evaluation: list[Stream]) -> None:
        self.streams = training
        rows = np.concatenate([each.rows for each in training])
        order = rows[:, TIME].argsort()
        self.rows: Array = rows[order]
        self.owners = np.repeat(range(len(training)), [len(each.rows) for each in training])[order]
        self.times = self.rows[:, TIME]
        self.steps_before = np.append(0, self.rows[:, STEPS].cumsum())
        # Before each row there is a time in which none of training's envs stepped. Evaluation
        # took a part of it, and the rest is the pause.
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


def choose(counts: Counts, roles: Roles, seconds: float) -> Choice | None:
    """Choose the best window so far, or return None if there is none yet."""
    training = roles.having("training")
    if sum(len(each.rows) for each in training) < 3:
        return None
    line = _Timeline(training, roles.having("evaluation"))
    is_reported = training[0].origin == REPORTED  # The trainer reports only once it is learning.
    learned = None if is_reported else _learning_began(line, counts, seconds)
    start, doubts = _start(line, learned, seconds)
    edges = _edges(line, start)
    if len(edges) < 3:
        return None
    if not _is_steady(line, edges):  # as when learning that cannot be seen follows a pre-fill
        edges = edges[edges >= _middle(line, edges)]
        if len(edges) < 3 or not _is_steady(line, edges):
            doubts.append("its rate was still changing")
    evaluations = np.flatnonzero(line.evaluating > _SLIGHT * seconds)
    following = np.unique(np.searchsorted(edges, evaluations[evaluations >= start]))
    if len(following := following[following < len(edges)]) >= 2:
        edges = edges[following]
    elif _evaluation_matters(line, evaluations, edges):
        doubts.append("the window holds no whole cycle of training and evaluation")
    first, last = int(edges[0]), int(edges[-1])
    span = _span(line, first, last, saw_updates=is_reported or learned is not None)
    if span.seconds < seconds:
        doubts.append("the window is shorter than --seconds")
    if span.episodes < span.envs and not any(each.totals[ON_DEVICE] for each in training):
        doubts.append("the window holds fewer episodes than envs, so resets may be under-counted")
    if not is_reported and not _shows_learning(line, counts, learned, (first, last), seconds):
        doubts.append("no learning was seen in the window, so this may be the rate of collecting")
    is_pre_fill = counts.has_optimizer and learned is None and not is_reported
    return Choice(span, doubts, float(line.times[first]), is_pre_fill)


def _learning_began(line: _Timeline, counts: Counts, seconds: float) -> float | None:
    """Return the time of the first update after the pre-fill, or None if there has been none."""
    updates = counts.updates if len(counts.updates) else counts.optax_updates
    updates = updates[updates > line.times[0]]  # Earlier ones were pre-training.
    if not len(updates):
        return None
    # A trainer may also update a few times, and only then fill its replay.
    marks = np.append(updates, np.inf)
    collected = np.diff(line.steps_before[np.searchsorted(line.times, marks)])
    longest = int(collected.argmax())
    is_lone = collected[longest] > _LONE * np.delete(collected, longest).max(initial=0)
    if is_lone and _WARM_UP * seconds < marks[longest + 1] - marks[longest] < np.inf:
        return float(updates[longest + 1])
    return float(updates[0])


def _start(line: _Timeline, learned: float | None, seconds: float) -> tuple[int, list[str]]:
    """Return the first row past start-up, and any doubts about it."""
    times, pauses, doubts = line.times, line.pauses, []
    # Threads that come and go later do not restart the warm-up.
    most = max(len(each.rows) for each in line.streams)
    joined = max(each.times[0] for each in line.streams if len(each.rows) >= most / 2)
    start = line.row_at(max(joined + _WARM_UP * seconds, learned or 0))
    longest = start + int(pauses[start:].argmax())
    next_longest = np.delete(pauses[start:], longest - start).max(initial=0)
    if pauses[longest] > max(_LONE * next_longest, _LONE * _SLIGHT * seconds):
        before = times[longest] - pauses[longest] - (learned or times[0])
        if times[-1] - times[longest] < 2 * before:
            doubts.append("its longest pause has come only once, and is left out")
        start = longest
    return start, doubts


def _edges(line: _Timeline, start: int) -> Array:
    """Find the rows at which a cycle begins: those after a long pause, if there are such."""
    pauses = line.pauses[start:]
    recurring = np.sort(pauses)[-2:][0]
    least = recurring / 2 if recurring > _SLIGHT * (line.times[-1] - line.times[start]) else 0
    return start + np.flatnonzero(pauses >= least)


def _middle(line: _Timeline, edges: Array) -> int:
    distances = abs(line.times[edges[1:-1]] - line.times[edges[[0, -1]]].mean())
    return int(edges[1:-1][distances.argmin()])


def _is_steady(line: _Timeline, edges: Array) -> bool:
    middle = _middle(line, edges)
    halves = line.rate(edges[0], middle), line.rate(middle, edges[-1])
    return max(halves) <= _UNSTEADY * min(halves)


def _evaluation_matters(line: _Timeline, evaluations: Array, edges: Array) -> bool:
    """Say whether evaluation, coming as often as it has so far, takes more than a slight share."""
    if not len(evaluations):
        return False
    steps = line.steps_before
    between = np.diff(steps[evaluations], prepend=0)[-1]
    cycle_seconds = max(between, steps[-1] - steps[evaluations[-1]]) / line.rate(*edges[[0, -1]])
    is_overdue = steps[-1] - steps[evaluations[-1]] > _LONE * between
    return bool(not is_overdue and line.evaluating[evaluations[-1]] > _SLIGHT * cycle_seconds)


def _shows_learning(
    line: _Timeline, counts: Counts, learned: float | None, rows: tuple[int, int], seconds: float
) -> bool:
    first, last = rows
    if counts.has_optimizer:
        updates_in_halves, _ = np.histogram(counts.updates, 2, tuple(line.times[[first, last]]))
        return bool(updates_in_halves.all())
    if counts.has_optax:
        return learned is not None
    has_pauses = np.count_nonzero(line.pauses[first:] > _SLIGHT * seconds) >= 2
    return bool(has_pauses or np.ptp(line.times) >= _UNSEEN * seconds)


def _span(line: _Timeline, first: int, last: int, saw_updates: bool) -> CycleWindow:
    rows, owners = line.rows[first:last], line.owners[first:last]
    began, ended = line.times[[first, last]]
    seconds = ended - began
    _, thread_of = np.unique([each.thread for each in line.streams], return_inverse=True)
    steps, step, reset = (
        np.bincount(thread_of[owners], rows[:, n]) for n in (STEPS, STEP_SECONDS, RESET_SECONDS)
    )
    weights = steps if steps.any() else None
    return CycleWindow(
        began=began - line.times[0],
        seconds=seconds,
        steps=int(steps.sum()),
        episodes=int(rows[:, EPISODES].sum()),
        envs=copies_in([line.streams[each] for each in np.unique(owners)]),
        threads=int(np.count_nonzero(steps)),
        step_share=np.average(step, weights=weights) / seconds,
        reset_share=np.average(reset, weights=weights) / seconds,
        paused_share=line.idle[first + 1 : last + 1].sum() / seconds,
        evaluation_share=line.evaluating[first + 1 : last + 1].sum() / seconds,
        saw_updates=saw_updates,
    )


def copies_in(streams: list[Stream]) -> int:
    """Count env copies. An env that is stepped from several places counts once."""
    largest_last = sorted(streams, key=lambda each: each.totals[ENVS])
    return int(sum({(s.process, s.instance): s.totals[ENVS] for s in largest_last}.values()))
