"""The interface that the Ray and serial runtimes share, and the checks that end each run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from rollbench.config.job import Job
from rollbench.core.data.messages import Member
from rollbench.core.errors import RunFailed
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import Fault, Repeat
from rollbench.core.metrics.survey import Link
from rollbench.core.metrics.timers import Laps
from rollbench.runtime.learning import Figures, Task
from rollbench.runtime.progress import Progress
from rollbench.runtime.stalls import refuse_stalls
from rollbench.runtime.trials import Trial, TrialResult

ProgressCallback = Callable[[Progress], None]


class RayFailed(RunFailed):
    """Ray itself died or stopped answering, so nothing more can run on it."""


class Runtime(Protocol):
    laps: dict[Member, Laps]  # each process's laps in the latest run whose job had `trace` set

    def run(self, job: Job, task: Task[Figures], watch: ProgressCallback) -> Figures:
        """Run a job with a new learner and table until the task is done, and return its figures.

        Nothing of the job is still running when this returns or raises. It raises `Stalled` if a
        process was paused during the run, `ProcessDied` if one was lost for good, or another
        `RunFailed`. The runtime can be used again after any error but `RayFailed`.
        """

    def trial(self, job: Job, make: Callable[[], Trial[TrialResult]]) -> list[TrialResult]:
        """Give each actor new envs, then run `make()` on each of them, and return their results."""

    def link(self, actors: int) -> Link | None:
        """Measure the network from so many actors to the replay. Return None on a single host."""


def account(
    figures: Figures,
    ledger: Ledger,
    memory_bytes: dict[str, int],
    stalls: Mapping[str, float],
    faults: Sequence[Fault] = (),
    env_memory: int | None = None,
) -> Figures:
    """Add the ledger, memory and faults to a run's figures, and check that they can be trusted."""
    if not ledger.balanced:
        raise RunFailed(f"the ledger does not balance, so no figure can be trusted: {ledger}")
    memory: dict[str, Any] = {"memory_bytes": memory_bytes, "env_memory_bytes": env_memory}
    more = memory if isinstance(figures, Repeat) else {}
    figures = replace(figures, ledger=ledger, faults=list(faults), **more)
    refuse_stalls(stalls, figures.seconds, figures)
    return figures
