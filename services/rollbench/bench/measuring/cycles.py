"""Chooses a window in a trainer's steps. docs/measure.md has the method."""

from dataclasses import dataclass

import numpy as np

from rollbench.bench.measuring.counter import (
    ENVS,
    EPISODES,
    MARK_SECONDS,
    RESET_SECONDS,
    STEP_SECONDS,
    STEPS,
    TIME,
)
from rollbench.bench.measuring.counts import Counts
from rollbench.core.spaces import Array
from rollbench.results.measure import Span

_WARM_UP = 0.2  # of --seconds, after a thread's first step
_SLIGHT = 0.02  # of a window: a shorter pause may be cut anywhere
_LONE = 3  # times the next longest pause
_UNSTEADY = 1.5  # from one half's rate to the other's
_UNSEEN = 3  # times --seconds, to wait for a pause where updates cannot be seen


@dataclass(frozen=True)
class Choice:
    span: Span
    doubts: list[str]  # which more time might clear
    began: float  # by the monotonic clock


def choose(counts: Counts, seconds: float) -> Choice | None:
    """None until there is a window at all."""
    times = counts.rows[:, TIME]
    if len(times) < 3:
        return None
    busy = counts.rows[:, STEP_SECONDS] + counts.rows[:, RESET_SECONDS]
    ends = np.maximum.accumulate(times + np.maximum(busy, MARK_SECONDS))
    pauses = np.append(0, times[1:] - ends[:-1]).clip(0)  # in which no env stepped, before each row
    start, doubts = _start(counts, pauses, seconds)
    edges = _edges(times, pauses, start)
    if len(edges) < 3:
        return None
    middle = edges[1:-1][abs(times[edges[1:-1]] - times[edges[[0, -1]]].mean()).argmin()]
    halves = [_rate(counts, *pair) for pair in ((edges[0], middle), (middle, edges[-1]))]
    if max(halves) > _UNSTEADY * min(halves):  # as when learning begins after a pre-fill
        edges = edges[edges >= middle]
        if len(edges) < 3 or not _is_steady(counts, edges):
            doubts.append("its rate was still changing")
    span = _span(counts, pauses, edges)
    if span.seconds < seconds:
        doubts.append("the window is shorter than --seconds")
    if span.episodes < span.envs:
        doubts.append("the window holds fewer episodes than envs, so resets may be under-counted")
    return Choice(span, doubts, float(times[edges[0]]))


def _start(counts: Counts, pauses: Array, seconds: float) -> tuple[int, list[str]]:
    """The first row past start-up."""
    times, doubts = counts.rows[:, TIME], []
    # Threads that come and go later, as an evaluation's may, do not restart the warm-up.
    _, firsts, rows = np.unique(counts.threads, return_index=True, return_counts=True)
    warm = times[firsts[rows >= rows.max() / 2]].max() + _WARM_UP * seconds
    start = int(np.searchsorted(times, max(warm, counts.learned or 0)))
    start = min(start, len(times) - 1)
    longest = start + int(pauses[start:].argmax())
    next_longest = np.delete(pauses[start:], longest - start).max(initial=0)
    if pauses[longest] > max(_LONE * next_longest, _LONE * _SLIGHT * seconds):
        before = times[longest] - pauses[longest] - times[0]
        if times[-1] - times[longest] < 2 * before:
            doubts.append("its longest pause has come only once, and is left out")
        start = longest
    if counts.learned is None:
        paused = next_longest > _SLIGHT * seconds
        if not paused and (counts.has_torch or times[-1] - times[0] < _UNSEEN * seconds):
            doubts.append("no learning was seen, so this may be the rate of collecting alone")
    return start, doubts


def _edges(times: Array, pauses: Array, start: int) -> Array:
    """The rows at which a cycle begins: those after a long pause, if there are such."""
    recurring = np.sort(pauses[start:])[-2:][0]
    least = recurring / 2 if recurring > _SLIGHT * (times[-1] - times[start]) else 0
    return start + np.flatnonzero(pauses[start:] >= least)


def _rate(counts: Counts, first: int, last: int) -> float:
    rows = counts.rows
    return float(rows[first:last, STEPS].sum() / (rows[last, TIME] - rows[first, TIME]))


def _is_steady(counts: Counts, edges: Array) -> bool:
    middle = edges[len(edges) // 2]
    halves = _rate(counts, edges[0], middle), _rate(counts, middle, edges[-1])
    return max(halves) <= _UNSTEADY * min(halves)


def _span(counts: Counts, pauses: Array, edges: Array) -> Span:
    first, last = edges[[0, -1]]
    rows, threads = counts.rows[first:last], counts.threads[first:last]
    seconds = counts.rows[last, TIME] - rows[0, TIME]
    steps, step, reset = (
        np.bincount(threads, rows[:, n]) for n in (STEPS, STEP_SECONDS, RESET_SECONDS)
    )
    return Span(
        began=rows[0, TIME] - counts.rows[0, TIME],
        seconds=seconds,
        steps=int(steps.sum()),
        episodes=int(rows[:, EPISODES].sum()),
        envs=int(sum(rows[threads == each, ENVS].max() for each in np.unique(threads))),
        threads=int(np.count_nonzero(steps)),
        step_share=np.average(step, weights=steps) / seconds,
        reset_share=np.average(reset, weights=steps) / seconds,
        paused_share=pauses[first + 1 : last + 1].sum() / seconds,
    )
