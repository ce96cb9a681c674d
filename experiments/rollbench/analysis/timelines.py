"""Joins the roles' laps into one timeline of bounded size."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from operator import itemgetter

from rollbench.core.metrics.timers import Event, Laps, Phase
from rollbench.results.timeline import Arrow, Kind, Slice, Timeline

_LEAST_UPDATES = 3
_PHASES_MERGED = 4  # as a rule, in a run of short laps

Events = list[tuple[str, float, tuple[float, ...]]]  # each with its role, time and numbers


def timeline(name: str, laps: Mapping[str, Laps], seconds: float, most: int) -> Timeline:
    """The last `seconds` before the last update's end, or three updates if they take longer.

    It is shorter where a role has not kept its laps for so long. It has about `most` slices at the
    most, and as many arrows. If a run was interrupted before any update, it ends at the last lap.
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
    return Timeline(name=name, seconds=end - start, tracks=tracks, arrows=latest)


def _slices(laps: Laps, start: float, end: float, shortest: float) -> Iterator[Slice]:
    """Within each stretch of `shortest` seconds, the laps of a phase are joined into one."""
    offset, span = start - laps.epoch, end - start
    stretch: dict[Phase, float] = {}
    began = before = 0.0
    for phase, time in laps.ends[bisect_right(laps.ends, offset, key=itemgetter(1)) :]:
        now = min(time - offset, span)
        if now - began > shortest:
            yield from _laid_out(stretch, began)
            stretch, began = {}, before
        stretch[phase], before = stretch.get(phase, 0.0) + now - before, now
        if now == span:
            break
    yield from _laid_out(stretch, began)


def _laid_out(stretch: Mapping[Phase, float], time: float) -> Iterator[Slice]:
    for phase, seconds in stretch.items():
        time += seconds
        yield phase, round(time, 6)


def _arrows(
    laps: Mapping[str, Laps],
) -> Iterator[tuple[Kind, tuple[str, float], tuple[str, float]]]:
    collected, taken, trained = (
        {numbers: (role, time) for role, time, numbers in _events(laps, event)}
        for event in ("collected", "taken", "trained")
    )
    drawn = _events(laps, "drawn")
    for role, time, (actor, sequence, samples_ahead) in _events(laps, "received"):
        if source := collected.get((actor, sequence)):
            yield "rollout", source, (role, time)
        # Samples leave in the order in which they came. This is the batch with its first.
        after = bisect_left(drawn, time, key=itemgetter(1))
        later = (drawn[index] for index in range(after, len(drawn)))
        if batch := next((each for each in later if each[2][1] > samples_ahead), None):
            yield "queued", (role, time), batch[:2]
    for role, time, (number, _) in drawn:
        if target := taken.get((number,)):
            yield "batch", (role, time), target
    # Backwards, so that each actor's first use of a version is the one that stays.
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
