"""Measures how a process's time is divided among phases such as stepping, inference and waiting."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rollbench.core.linux.scheduler import COUNTS_QUEUEING, starved_seconds

Phase = Literal["env_step", "reset", "inference", "transport", "replay", "update", "blocked"]
Event = Literal["acting", "collected", "received", "drawn", "taken", "trained", "served"]
Clock = Callable[[], float]


@dataclass(frozen=True)
class Usage:
    """How a role spent an interval of time, and how many samples it handled in that interval."""

    phases: dict[Phase, float] = field(default_factory=dict)
    """The seconds in each phase, which add up to the whole interval."""
    cpu: float = 0.0
    """The CPU seconds of all its threads and env subprocesses."""
    starved: float | None = 0.0
    """The seconds, within the phases, that it waited for a free core, or null if unknown."""
    samples: float = 0.0
    """The samples that it handled."""
    counts: dict[str, float] = field(default_factory=dict)
    """The role's own counters. Inference has `batches`, `requests` and their `queue_seconds`."""

    @property
    def seconds(self) -> float:
        return sum(self.phases.values())

    @property
    def busy(self) -> float:
        return self.seconds - self.phases.get("blocked", 0.0)

    @property
    def known_starved(self) -> float:
        """The seconds to subtract for the wait for a core, which are none if that is unknown."""
        return self.starved or 0.0

    def share(self, *phases: Phase) -> float:
        spent = sum(self.phases.get(phase, 0.0) for phase in phases)
        return spent / self.seconds if spent else 0.0

    def working(self, *phases: Phase) -> float:
        """Return the seconds per sample in these phases, without the wait for a free core."""
        had_a_core = max(0.05, 1 - self.known_starved / self.busy)
        return self.share(*phases) * self.seconds * had_a_core / self.samples

    def __add__(self, other: "Usage") -> "Usage":
        return self._combine(other, 1)

    def __sub__(self, other: "Usage") -> "Usage":
        return self._combine(other, -1)

    @staticmethod
    def total(usages: Iterable["Usage"]) -> "Usage":
        return sum(usages, Usage())

    def _combine(self, other: "Usage", sign: int) -> "Usage":
        phases = {
            phase: self.phases.get(phase, 0.0) + sign * other.phases.get(phase, 0.0)
            for phase in self.phases | other.phases
        }
        return Usage(
            phases,
            self.cpu + sign * other.cpu,
            None
            if self.starved is None or other.starved is None
            else self.starved + sign * other.starved,
            self.samples + sign * other.samples,
            {
                name: self.counts.get(name, 0.0) + sign * other.counts.get(name, 0.0)
                for name in self.counts | other.counts
            },
        )


class Laps(NamedTuple):
    """The last phases and events that a process's timer recorded, from which a trace is built."""

    ends: list[tuple[Phase, float]]  # the phase of each lap, and the time at which it ended
    events: list[tuple[Event, float, tuple[float, ...]]]  # each with its time and its ids
    epoch: float  # the wall clock's time when the timer's was zero


class PhaseTimer:
    """Divides time among phases. Each `lap` charges all time since the previous one to a phase."""

    def __init__(self, clock: Clock = time.perf_counter) -> None:
        self.clock = clock
        self._ends: deque[tuple[Phase, float]] | None = None
        self.restart()

    def restart(self) -> None:
        self._phases: dict[Phase, float] = {}
        self._mark = self.clock()
        self._cpu = time.process_time()
        self._starved = starved_seconds()

    def lap(self, phase: Phase) -> float:
        now = self.clock()
        seconds, self._mark = now - self._mark, now
        self._phases[phase] = self._phases.get(phase, 0.0) + seconds
        if self._ends is not None:
            self._ends.append((phase, now))
        return seconds

    def move(self, seconds: float, source: Phase, target: Phase) -> None:
        """Move seconds that were charged to the phase `source` to the phase `target`."""
        self._phases[source] = self._phases.get(source, 0.0) - seconds
        self._phases[target] = self._phases.get(target, 0.0) + seconds
        if (ends := self._ends) and len(ends) > 1 and ends[-1][0] == source and seconds > 0:
            last = ends.pop()
            ends += (target, min(ends[-1][1] + seconds, last[1])), last

    def record(self, most: int) -> None:
        """Start recording laps and events for a trace, and keep the latest `most` of each."""
        self._ends = deque(maxlen=most)
        self._events: deque[tuple[Event, float, tuple[float, ...]]] = deque(maxlen=most)

    def note(self, event: Event, *numbers: float) -> None:
        """Record an event for the trace, timed at the end of the latest lap."""
        if self._ends is not None:
            self._events.append((event, self._mark, numbers))

    def laps(self) -> Laps | None:
        if self._ends is None:
            return None
        return Laps(list(self._ends), list(self._events), time.time() - self.clock())

    def phases(self) -> dict[Phase, float]:
        return dict(self._phases)

    def usage(self, samples: float, other_cpu: float = 0.0) -> Usage:
        """Return the totals up to the latest lap. Call this on the thread that does the work."""
        cpu = time.process_time() - self._cpu + other_cpu
        starved = starved_seconds() - self._starved if COUNTS_QUEUEING else None
        return Usage(self.phases(), cpu, starved, samples)
