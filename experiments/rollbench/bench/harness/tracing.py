"""Writes a run's trace.json, and keeps a short excerpt of each timeline for the report to draw."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rollbench.analysis.timelines import timeline
from rollbench.bench.harness.recording import Recording
from rollbench.core.data.messages import Member
from rollbench.core.metrics.timers import Laps
from rollbench.results import store
from rollbench.results.common import RunResult
from rollbench.results.timeline import TRACE_FILE, Timeline, chrome_trace
from rollbench.runtime.interface import Runtime

_SECONDS = 10.0  # the length of each point's timeline in the file
_SLICES = 100_000  # the most slices in the file, over all points
_DRAWN_SECONDS, _DRAWN_SLICES, _DRAWN_PER_ROLE = 1.0, 3000, 8


class Traces:
    def __init__(self, recording: Recording, points: int) -> None:
        self.excerpts: dict[str, Timeline] = {}
        self._recording, self._points = recording, points
        self._timelines: list[Timeline] = []

    @contextmanager
    def keeping(self, name: str, runtime: Runtime, result: RunResult) -> Iterator[None]:
        """Save the trace of the run inside the block, even if Ctrl-C or SIGTERM ends that run."""
        runtime.laps = {}
        try:
            yield
        finally:
            if any(each.ends for each in runtime.laps.values()):
                result.timeline = self.add(name, runtime.laps)

    def add(self, name: str, laps: Mapping[Member, Laps]) -> Timeline:
        """Add one run's laps to trace.json, and return the excerpt that the report draws."""
        tracks = {member.name: each for member, each in laps.items()}
        self._timelines.append(timeline(name, tracks, _SECONDS, _SLICES // self._points))
        if self._recording.folder:
            with self._recording.writing() as out:
                store.write_text(out / TRACE_FILE, chrome_trace(self._timelines))
        few, drawn = {}, Counter[str]()
        for member, each in laps.items():
            drawn[member.role] += 1
            if drawn[member.role] <= _DRAWN_PER_ROLE:
                few[member.name] = each
        self.excerpts[name] = timeline(name, few, _DRAWN_SECONDS, _DRAWN_SLICES)
        return self.excerpts[name]
