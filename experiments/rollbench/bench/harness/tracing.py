"""Keeps a run's trace.json, and the excerpts of it that a page can draw."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rollbench.analysis.timelines import timeline
from rollbench.bench.harness.recording import Recording
from rollbench.core.metrics.timers import Laps
from rollbench.results import store
from rollbench.results.common import RunResult
from rollbench.results.timeline import TRACE_FILE, Timeline, chrome_trace
from rollbench.runtime.interface import Runtime

_SECONDS, _SLICES = 10.0, 100_000  # of a point in the file, and of all its points
_DRAWN_SECONDS, _DRAWN_SLICES, _DRAWN_ACTORS = 1.0, 3000, 8


class Traces:
    def __init__(self, recording: Recording, points: int) -> None:
        self.excerpts: dict[str, Timeline] = {}
        self._recording, self._points = recording, points
        self._timelines: list[Timeline] = []

    @contextmanager
    def keeping(self, name: str, runtime: Runtime, result: RunResult) -> Iterator[None]:
        """Adds the trace of the run in the block, even if Ctrl-C or SIGTERM ends that."""
        runtime.laps = {}
        try:
            yield
        finally:
            if any(each.ends for each in runtime.laps.values()):
                result.timeline = self.add(name, runtime.laps)

    def add(self, name: str, laps: Mapping[str, Laps]) -> Timeline:
        """Returns its excerpt."""
        self._timelines.append(timeline(name, laps, _SECONDS, _SLICES // self._points))
        if self._recording.folder:
            with self._recording.writing() as out:
                store.write_text(out / TRACE_FILE, chrome_trace(self._timelines))
        undrawn = [role for role in laps if role not in ("replay", "learner")][_DRAWN_ACTORS:]
        few = {role: each for role, each in laps.items() if role not in undrawn}
        self.excerpts[name] = timeline(name, few, _DRAWN_SECONDS, _DRAWN_SLICES)
        return self.excerpts[name]
