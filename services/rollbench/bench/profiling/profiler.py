"""Runs cProfile inside whichever process does a role's work."""

import cProfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Profiler:
    """A `Job.instrument`. Every use leaves a file in `folder`, which all the roles can see."""

    folder: Path

    @contextmanager
    def __call__(self, worker: str) -> Iterator[None]:
        profile = cProfile.Profile()
        with profile:
            yield
        role = "actors" if worker.startswith("actor-") else worker
        # Renamed into place, since a worker may be killed while it writes.
        unfinished = self.folder / f"{role}.{uuid.uuid4().hex}.tmp"
        profile.dump_stats(unfinished)
        unfinished.rename(unfinished.with_suffix(".pstats"))

    def files(self, role: str) -> list[Path]:
        return sorted(self.folder.glob(f"{role}.*.pstats"))
