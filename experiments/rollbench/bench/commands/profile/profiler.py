"""Runs cProfile inside the process that does a role's work."""

import cProfile
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Profiler:
    """A context manager that profiles a block, for use as `Job.instrument`.

    Each use writes one .pstats file to `folder`, which must be visible to every role.
    """

    folder: Path

    @contextmanager
    def __call__(self, worker: str) -> Iterator[None]:
        profile = cProfile.Profile()
        with profile:
            _keep_to_this_thread(profile)
            yield
        role = "actors" if worker.startswith("actor-") else worker
        # Write under a temporary name, since the worker may be killed halfway through.
        unfinished = self.folder / f"{role}.{uuid.uuid4().hex}.tmp"
        profile.dump_stats(unfinished)
        unfinished.rename(unfinished.with_suffix(".pstats"))

    def files(self, role: str) -> list[Path]:
        return sorted(self.folder.glob(f"{role}.*.pstats"))


def _keep_to_this_thread(profile: cProfile.Profile) -> None:
    """Make cProfile ignore other threads.

    Since Python 3.12, cProfile records the calls of all threads on one stack, which corrupts it.
    """
    if sys.version_info >= (3, 12):
        monitoring, this_thread = sys.monitoring, threading.get_ident()

        def filtered(callback: Callable[..., object]) -> Callable[..., object]:
            return lambda *event: callback(*event) if threading.get_ident() == this_thread else None

        tool = monitoring.PROFILER_ID
        events = monitoring.get_events(tool)
        monitoring.set_events(tool, 0)
        for event in filter(None, vars(monitoring.events).values()):
            if callback := monitoring.register_callback(tool, event, None):
                monitoring.register_callback(tool, event, filtered(callback))
        monitoring.set_events(tool, events)
        profile.clear()  # drop the calls that returned while events were switched off
