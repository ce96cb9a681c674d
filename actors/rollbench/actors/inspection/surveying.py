"""The survey: steps one env copy alone, and splits its time into steps, resets and pauses."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rollbench.actors.collector import Collector
from rollbench.actors.inspection.start_up import are_start_up, long_pauses
from rollbench.core.data.rollout import Bools, Ints
from rollbench.core.linux.scheduler import starved_seconds
from rollbench.core.metrics.survey import Recurring, Survey

Seconds = NDArray[np.float64]

_ENOUGH_STEPS, _ENOUGH_EPISODES, _MOST_STEPS = 5_000, 3, 100_000
_NEIGHBOURS = 31  # a step's usual duration is the median of this many neighbouring steps
_PAUSE = 5  # a step this many times longer than usual is a pause
_SLIGHT = 0.01  # effects below this share of the env's time are ignored
_HICCUP_SECONDS = 0.1  # irregular pauses that total less than this may be machine noise
# For steps faster than this many seconds, the kernel's run-queue time is not read.
_LEAST_QUEUEING = 2e-4
_DRIFT = 2  # the factor by which a machine's own speed may change
_AGES = 16
_MOST_GAPS = 32


@dataclass(frozen=True)
class TakeSurvey:
    """A trial that times each step and reset of one env copy, and returns the `Survey`.

    Once three episodes have ended, it stops after 5,000 steps or `seconds`, whichever comes first.
    It always stops after `limit` seconds.
    """

    seconds: float
    limit: float

    def __call__(self, collector: Collector) -> Survey:
        steps: list[float] = []
        resets: list[float] = []
        queued: list[float] = []
        ends: list[int] = []
        began, cpu, elapsed = time.perf_counter(), time.process_time(), 0.0
        counters = starved_seconds(), time.thread_time()
        while not steps or (elapsed < self.limit and len(steps) < _MOST_STEPS):
            step, own, starved = collector.timed_step(), 1.0, 0.0
            if step.seconds > _LEAST_QUEUEING:
                before, counters = counters, (starved_seconds(), time.thread_time())
                starved = counters[0] - before[0]
                own = own_share(step.seconds, starved, counters[1] - before[1])
            if agents := step.samples:  # the step's time is divided among its agents
                steps += [own * (step.seconds - step.reset_seconds) / agents] * agents
                resets += [0.0] * (agents - 1) + [own * step.reset_seconds]
                queued += [starved / agents if own == 1 else 0.0] * agents
            else:  # the filler step in which a vector env resets
                resets[-1] += own * step.seconds
            if step.episodes:
                ends.append(len(steps) - 1)
            elapsed = time.perf_counter() - began
            enough = len(steps) >= _ENOUGH_STEPS or elapsed >= self.seconds
            if enough and len(ends) >= _ENOUGH_EPISODES and not step.episodes:
                break
        computing = min(1.0, (time.process_time() - cpu) / elapsed)
        return analyse(
            np.array(steps), np.array(resets), np.array(ends, np.int64), computing, queued
        )


def own_share(seconds: float, starved: float, cpu: float) -> float:
    """Return the fraction of a step's duration that is due to the env and not to a busy machine.

    `starved` is the time spent waiting for a CPU core, and `cpu` is the CPU time used. The wait for
    a core is subtracted only if the env mostly computes. An env that mostly waits, for example for
    a server, would have waited during that time anyway.
    """
    return max(0.05, 1 - starved / seconds) if 2 * cpu > seconds - starved else 1.0


def analyse(
    steps: Seconds,
    resets: Seconds,
    ends: Ints,
    computing: float = 0.0,
    queued: Sequence[float] = (),
) -> Survey:
    """Summarise the timings of an env's steps as a `Survey`.

    `steps` holds each step's duration, and `resets` the duration of any reset after it. `ends`
    holds the indexes of the steps that ended episodes. `computing` is the share of the time that
    was CPU time, which varies with the machine's speed. `queued` holds the time that each step
    spent waiting for a CPU core.
    """
    total = float(steps.sum() + resets.sum())
    steps, resets, compiling_steps, compiling = _without_start_up(steps, resets, ends)
    padded = np.pad(steps, _NEIGHBOURS // 2, "symmetric")
    usual = np.median(sliding_window_view(padded, _NEIGHBOURS), axis=1)
    paused: Bools = steps > _PAUSE * usual
    # Slow steps at the very beginning count as a slow start, not as pauses.
    paused &= ~np.logical_and.accumulate(paused)
    extra = np.where(paused, steps - usual, 0.0)
    steady = steps - extra
    if len(ends):  # an unusually slow reset, such as loading a new level, is also a pause
        typical = max(np.median(resets[ends]), np.median(steps))
        long = np.where(resets > _PAUSE * typical, resets - typical, 0.0)
        extra, resets = extra + long, resets - long

    lengths = np.diff(ends, prepend=-1)
    by_age, shape = _by_age(steady, lengths)
    slow_steps = _slow_start(steady / shape, margin=0.15 + 0.5 * computing)
    excess = steady[:slow_steps].sum() - steady[slow_steps:].mean() * slow_steps
    if 2 * sum(queued[:slow_steps]) > excess > 0:  # another program was busy at first
        slow_steps = 0
    level = float(steady[slow_steps:].sum() / shape[slow_steps:].sum())
    extra[:slow_steps] = 0
    pauses = _pauses(extra, total - compiling)
    if pauses is None:
        level += float(extra.mean())
    return Survey(
        steps=len(steps),
        seconds=total,
        step_seconds=level,
        by_age=by_age,
        resets=_recurring(float(resets[ends].mean()), lengths, ends[0]) if len(ends) else None,
        pauses=pauses,
        slow_steps=max(slow_steps, compiling_steps),
        slow_seconds=float((steady - level * shape)[:slow_steps].sum()) + compiling,
    )


def _without_start_up(
    steps: Seconds, resets: Seconds, ends: Ints
) -> tuple[Seconds, Seconds, int, float]:
    """Remove the long pauses that occur only once, such as JIT compilation, from the timings.

    Returns the corrected step times and reset times, the number of steps up to the last such pause,
    and the seconds removed.
    """
    pauses = long_pauses(steps + resets)
    if not are_start_up(pauses, len(steps), ends):
        return steps, resets, 0, 0.0
    usual_steps, usual_resets = steps.copy(), resets.copy()
    usual_steps[pauses] = np.median(steps)
    usual_resets[pauses] = np.minimum(resets[pauses], np.median(resets[ends]) if len(ends) else 0)
    removed = float((steps + resets - usual_steps - usual_resets).sum())
    return usual_steps, usual_resets, int(pauses[-1]) + 1, removed


def _by_age(steps: Seconds, lengths: Ints) -> tuple[list[float], Seconds]:
    """Estimate how a step's cost depends on its position within the episode.

    Returns the relative cost in each part of an episode, and the relative cost of each given step.
    All costs are 1 unless the parts differ more than the episodes differ from each other.
    """
    flat = [1.0], np.ones(len(steps))
    if not len(lengths):
        return flat
    whole, longest = lengths.sum(), lengths.max()
    parts = min(_AGES, longest)
    episode = np.searchsorted(lengths.cumsum(), np.arange(len(steps)), side="right")
    age = np.arange(len(steps)) - np.append(0, lengths.cumsum())[episode]
    part = np.minimum(age * parts // longest, parts - 1)

    cell, cells = (episode * parts + part)[:whole], len(lengths) * parts
    counts = np.bincount(cell, minlength=cells).reshape(-1, parts)
    sums = np.bincount(cell, steps[:whole], cells).reshape(-1, parts)
    means = sums / np.where(counts, counts, np.nan)
    typical = np.nanmedian(means, axis=0)  # the median ignores a slow first episode
    mean = typical[part[:whole]].mean()
    between_parts = np.abs(typical[part[:whole]] - mean).mean()
    between_episodes = np.nanmedian(np.abs(means - typical))
    if between_parts < max(2 * between_episodes, 2 * _SLIGHT * mean):
        return flat
    return (typical / mean).tolist(), typical[part] / mean


def _slow_start(steps: Seconds, margin: float) -> int:
    """Return the number of initial steps that form a slow start, or 0 if there is none.

    A slow start is the prefix that most exceeds the mean step time of the second half, after that
    mean is raised by the fraction `margin`.
    """
    half = len(steps) // 2
    excess = np.cumsum(steps[:half] - (1 + margin) * steps[half:].mean())
    length = int(np.append(0, excess).argmax())
    # A mild excess over the whole first half is more likely a drift in the machine's speed.
    drift = length >= 0.9 * half and steps[:half].sum() < _DRIFT * steps[half:].sum()
    return 0 if drift else length


def _pauses(extra: Seconds, total: float) -> Recurring | None:
    """Return the duration and spacing of the env's recurring pauses, or None if negligible.

    `extra` holds each step's time beyond its usual duration, and `total` is the env's whole time.
    """
    if extra.sum() < _SLIGHT * total:
        return None
    sizes = np.sort(extra)
    middle = sizes[np.searchsorted(sizes.cumsum(), extra.sum() / 2)]
    (where,) = np.nonzero(extra > middle / 3)
    seconds = float(extra.sum() / len(where))
    gaps = np.diff(where) if len(where) > 2 else np.diff(where, prepend=-1)
    pauses = _recurring(seconds, gaps, where[0])
    if pauses.regular:
        return pauses
    if extra.sum() < _HICCUP_SECONDS:
        return None
    return _recurring(seconds, np.diff(where, prepend=where[-1] - len(extra)), where[0])


def _recurring(seconds: float, gaps: Ints, first_index: int) -> Recurring:
    count = min(len(gaps), _MOST_GAPS)
    means = np.repeat(np.sort(gaps), count).reshape(count, -1).mean(axis=1)
    return Recurring(max(0.0, seconds), [round(mean) for mean in means], int(first_index) + 1)
