"""Builds one timeline of bounded size from the laps that each process of a run recorded."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from operator import itemgetter
from statistics import fmean

from rollbench.core.metrics.timers import Event, Laps, Phase
from rollbench.results.inference import InferenceFigures
from rollbench.results.timeline import Arrow, ArrowKind, Slice, Timeline

_LEAST_UPDATES = 3
_PHASES_MERGED = 4  # the usual number of slices that a merged series of short laps becomes
_SLICES_PER_FIGURE = 30  # a timeline has room for this many times as many slices as batch figures

Events = list[tuple[str, float, tuple[float, ...]]]  # each with its process, time and ids


def timeline(name: str, laps: Mapping[str, Laps], seconds: float, most: int) -> Timeline:
    """Build the timeline of a run's last `seconds`, or of its last three updates if that is longer.

    The timeline is shorter if some process has not kept its laps for so long. It has at most about
    `most` slices, and as many arrows. It ends with the last update, or with the last lap if the run
    was interrupted before any update.
    """
    trained = [time for _, time, _ in _events(laps, "trained")]
    trained = trained or [max(each.ends[-1][1] + each.epoch for each in laps.values() if each.ends)]
    end = trained[-1]
    start = min(end - seconds, trained[max(0, len(trained) - 1 - _LEAST_UPDATES)])
    start = max(start, *(each.ends[0][1] + each.epoch for each in laps.values() if each.ends))
    start = min(start, end)
    shortest = (end - start) * _PHASES_MERGED * len(laps) / most
    tracks = {role: list(_slices(each, start, end, shortest)) for role, each in laps.items()}
    arrows = [
        Arrow(kind=kind, source=a, start=round(t - start, 6), target=b, end=round(u - start, 6))
        for kind, (a, t), (b, u) in _arrows(laps)
        if start <= min(t, u) and max(t, u) <= end
    ]
    latest = sorted(arrows, key=lambda each: each.start)[-most // 2 :]
    whole = next(_batches(laps, start, end, 1), None)
    return Timeline(
        name=name,
        seconds=end - start,
        tracks=tracks,
        arrows=latest,
        inference=whole[0] if whole else None,
        batches=list(_batches(laps, start, end, max(1, most // _SLICES_PER_FIGURE))),
    )


def _slices(laps: Laps, start: float, end: float, shortest: float) -> Iterator[Slice]:
    """Turn laps into slices, merging those of one phase within each `shortest` seconds."""
    offset, span = start - laps.epoch, end - start
    merged: dict[Phase, float] = {}
    began = before = 0.0
    for phase, time in laps.ends[bisect_right(laps.ends, offset, key=itemgetter(1)) :]:
        now = min(time - offset, span)
        if now - began > shortest:
            yield from _laid_out(merged, began)
            merged, began = {}, before
        merged[phase], before = merged.get(phase, 0.0) + now - before, now
        if now == span:
            break
    yield from _laid_out(merged, began)


def _laid_out(merged: Mapping[Phase, float], time: float) -> Iterator[Slice]:
    for phase, seconds in merged.items():
        time += seconds
        yield phase, round(time, 6)


def _batches(
    laps: Mapping[str, Laps], start: float, end: float, most: int
) -> Iterator[tuple[InferenceFigures, float]]:
    """Split the inference servers' batches into at most `most` groups, and summarise each.

    A group's interval ends with its last batch, and that of the last group with the timeline.
    """
    served = [each for each in _events(laps, "served") if start < each[1] <= end]
    served.sort(key=itemgetter(1))
    servers = [laps[name] for name in {each[0] for each in served}]
    size, began = max(1, math.ceil(len(served) / most)), start
    for first in range(0, len(served), size):
        group = served[first : first + size]
        ended = end if first + size >= len(served) else group[-1][1]
        rows = sum(count for _, _, (count, _) in group)
        # A batch's rows stand for its number of requests, which the event does not record.
        queued = sum(count * seconds for _, _, (count, seconds) in group)
        figures = InferenceFigures(
            batch_rows=rows / len(group),
            queue_seconds=queued / rows,
            busy_share=fmean(_busy_share(server, began, ended) for server in servers),
        )
        yield figures, round(ended - start, 6)
        began = ended


def _busy_share(laps: Laps, start: float, end: float) -> float:
    start, end, busy = start - laps.epoch, end - laps.epoch, 0.0
    before = start
    for index in range(bisect_right(laps.ends, start, key=itemgetter(1)), len(laps.ends)):
        phase, time = laps.ends[index]
        busy += 0.0 if phase == "blocked" else min(time, end) - before
        if (before := time) >= end:
            break
    return busy / (end - start) if busy else 0.0


def _arrows(
    laps: Mapping[str, Laps],
) -> Iterator[tuple[ArrowKind, tuple[str, float], tuple[str, float]]]:
    collected, taken, trained = (
        {numbers: (role, time) for role, time, numbers in _events(laps, event)}
        for event in ("collected", "taken", "trained")
    )
    drawn = _events(laps, "drawn")
    for role, time, (actor, sequence, samples_ahead) in _events(laps, "received"):
        if source := collected.get((actor, sequence)):
            yield "rollout", source, (role, time)
        # Samples leave the replay in order, so find the batch with this rollout's first sample.
        after = bisect_left(drawn, time, key=itemgetter(1))
        later = (drawn[index] for index in range(after, len(drawn)))
        if batch := next((each for each in later if each[2][1] > samples_ahead), None):
            yield "queued", (role, time), batch[:2]
    for role, time, (number, _) in drawn:
        if target := taken.get((number,)):
            yield "batch", (role, time), target
    # The events are read backwards, so that the dict keeps each actor's first use of a version.
    uses = {(role, version): time for role, time, version in reversed(_events(laps, "acting"))}
    for (role, version), time in uses.items():
        if source := trained.get(version):
            yield "weights", source, (role, time)


def _events(laps: Mapping[str, Laps], kind: Event) -> Events:
    return [
        (role, time + each.epoch, numbers)
        for role, each in laps.items()
        for event, time, numbers in each.events
        if event == kind
    ]
