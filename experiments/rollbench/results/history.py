"""Finds the runs under a folder, and reads the few fields of each that a history shows."""

import os
from collections.abc import Iterator
from datetime import UTC
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from rollbench.core.errors import BadInput
from rollbench.results import store
from rollbench.results.common import Configuration, Estimate, RunResult


class Rate(Configuration):
    """The rate of a sweep's point, a micro-benchmark case or a side of `ab`, without repeats."""

    actors: int = 0
    envs_per_actor: int = 0
    suite: str = ""
    name: str = ""
    unit: str = "samples"
    status: str = "ok"
    samples_per_second: Estimate | None = None
    per_second: Estimate | None = None


class _Training(BaseModel):
    samples: int
    seconds: float
    surplus_samples: int = 0

    @property
    def samples_per_second(self) -> float:
        return (self.samples + self.surplus_samples) / self.seconds


class Outline(RunResult):
    """The fields of a result of any kind that a history needs."""

    kind: str
    points: list[Rate] = []
    cases: list[Rate] = []
    scope: str = ""
    change: str = ""
    new: Rate | None = None
    best: Rate | None = None
    training: _Training | None = None


def outlines(folder: Path) -> tuple[dict[Path, Outline], list[str]]:
    """Read every run under `folder`.

    Return their outlines by each run's relative path, and a warning for each unreadable run.
    """
    found = {}
    warnings: list[str] = []
    for file in _results(folder, warnings):
        try:
            status = file.stat()
            found[file.parent.relative_to(folder)] = _outline(
                file.absolute(), status.st_mtime_ns, status.st_size
            )
        except (BadInput, OSError) as error:
            warnings.append(f"Left out: {error}")
    return found, warnings


def _results(folder: Path, warnings: list[str]) -> Iterator[Path]:
    """Yield every result.json under `folder`. Follow symlinks, and skip hidden folders."""

    def unreadable(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            warnings.append(f"Left out: cannot read {error.filename}: {error.strerror}")

    seen = set()
    for place, inner, files in os.walk(folder, onerror=unreadable, followlinks=True):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if (real := os.path.realpath(place)) in seen:
            inner.clear()
        elif store.FILE_NAME in files:
            yield Path(place, store.FILE_NAME)
        seen.add(real)


@lru_cache(maxsize=2**14)
def _outline(file: Path, *stamp: int) -> Outline:
    """Read one outline, which is cached until the file's time or size (`stamp`) changes.

    Without the cache, each view of the service's page would take CPU time from a running benchmark.
    """
    outline = store.load_as(Outline, file)
    moment = outline.started_at
    outline.started_at = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return outline
