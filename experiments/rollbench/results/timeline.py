"""What each role did and when, and its form in trace.json."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import BaseModel

from rollbench.core.metrics.timers import Phase

TRACE_FILE = "trace.json"

Kind = Literal["rollout", "queued", "batch", "weights"]
Slice = tuple[Phase, float]  # and its end, which is where the next begins


class Arrow(BaseModel):
    kind: Kind
    source: str  # a role
    start: float
    target: str
    end: float


class Timeline(BaseModel):
    """Times are in seconds from its own start."""

    name: str
    seconds: float
    tracks: dict[str, list[Slice]]  # by role
    arrows: list[Arrow]


def chrome_trace(timelines: Sequence[Timeline]) -> str:
    """In the Chrome trace format. Each timeline is a process there, and each role a thread."""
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
    for number, arrow in enumerate(timeline.arrows):
        flow = {"name": arrow.kind, "cat": "flow", "id": pid * 10**7 + number, "pid": pid}
        # An arrow's ends are at the ends of slices, and are drawn from just inside them.
        start, end = (max(0, round(1e6 * each) - 1) for each in (arrow.start, arrow.end))
        yield {"ph": "s", "ts": start, "tid": tids[arrow.source], **flow}
        yield {"ph": "f", "bp": "e", "ts": max(start, end), "tid": tids[arrow.target], **flow}
