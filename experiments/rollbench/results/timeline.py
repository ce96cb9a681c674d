"""The timeline of what each process did and when, and its export as trace.json."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import BaseModel

from rollbench.core.metrics.timers import Phase
from rollbench.results.inference import InferenceFigures

TRACE_FILE = "trace.json"

ArrowKind = Literal["rollout", "queued", "batch", "weights"]
Slice = tuple[Phase, float]  # a phase and its end time, at which the next slice begins


class Arrow(BaseModel):
    """A message from one process to another on a timeline."""

    kind: ArrowKind
    """What the message carried."""
    source: str
    """The process that sent it."""
    start: float
    """When it was sent."""
    target: str
    """The process that received it."""
    end: float
    """When it was received."""


class Timeline(BaseModel):
    """The phases of each process over a short interval. Times are seconds from its start."""

    name: str
    """The point or run that it shows."""
    seconds: float
    """Its length."""
    tracks: dict[str, list[Slice]]
    """For each process, its phases in order, each with the time at which it ended."""
    arrows: list[Arrow]
    """The messages between the processes."""
    inference: InferenceFigures | None = None
    """The inference server's figures over the whole timeline, or null if it served no batch."""
    batches: list[tuple[InferenceFigures, float]] = []
    """The server's figures for each batch, or for each few, with the time at which they ended."""


def chrome_trace(timelines: Sequence[Timeline]) -> str:
    """Write timelines in the Chrome trace format, with one thread for each process of a run."""
    events = [e for pid, each in enumerate(timelines, start=1) for e in _events(each, pid)]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}, separators=(",", ":"))


def _events(timeline: Timeline, pid: int) -> Iterator[dict[str, Any]]:
    tids = {role: pid * 10**4 + number for number, role in enumerate(timeline.tracks, start=1)}
    yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": timeline.name}}
    for role, slices in timeline.tracks.items():
        thread, start = {"pid": pid, "tid": tids[role]}, 0
        yield {"ph": "M", "name": "thread_name", **thread, "args": {"name": role}}
        for phase, seconds in slices:
            if (end := round(1e6 * seconds)) > start:
                yield {"ph": "X", "name": phase, "ts": start, "dur": end - start, **thread}
                start = end
    yield from _counters(timeline, pid)
    for number, arrow in enumerate(timeline.arrows):
        flow = {"name": arrow.kind, "cat": "flow", "id": pid * 10**7 + number, "pid": pid}
        # An arrow's ends are at the ends of slices, and are drawn from just inside them.
        start, end = (max(0, round(1e6 * each) - 1) for each in (arrow.start, arrow.end))
        yield {"ph": "s", "ts": start, "tid": tids[arrow.source], **flow}
        yield {"ph": "f", "bp": "e", "ts": max(start, end), "tid": tids[arrow.target], **flow}


def _counters(timeline: Timeline, pid: int) -> Iterator[dict[str, Any]]:
    """Write the inference server's figures as counters, each of which holds until the next."""
    start = 0
    for figures, end in timeline.batches:
        for name, value in (
            ("inference batch size (rows)", figures.batch_rows),
            ("inference queue time (ms)", 1e3 * figures.queue_seconds),
            ("inference busy share (%)", 100 * figures.busy_share),
        ):
            yield {"ph": "C", "name": name, "pid": pid, "ts": start, "args": {"mean": value}}
        start = round(1e6 * end)
