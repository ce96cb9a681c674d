"""A runtime as the bench sees it, and the accounting that every runtime ends a run with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from rollbench.config.job import Job
from rollbench.core.errors import RunFailed
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import Fault, Repeat
from rollbench.core.metrics.survey import Link
from rollbench.core.metrics.timers import Laps
from rollbench.runtime.learning import Figures, Task
from rollbench.runtime.progress import Progress
from rollbench.runtime.stalls import refuse_stalls
from rollbench.runtime.trials import Finding, Trial

Watcher = Callable[[Progress], None]


class RayFailed(RunFailed):
    """Ray itself died or stopped answering, so nothing more can run on it."""


class Runtime(Protocol):
    laps: dict[str, Laps]  # of each role, in the latest run whose job had `trace`

    def run(self, job: Job, task: Task[Figures], watch: Watcher) -> Figures:
        """Run a fresh learner and table. When this returns or raises, nothing of it still runs.

        Raises `Stalled` if its time holds a stall, `ProcessDied`, or another `RunFailed`. After
        all but `RayFailed`, the runtime can be used again.
        """

    def trial(self, job: Job, make: Callable[[], Trial[Finding]]) -> list[Finding]:
        """Give each of the job's actors new envs, and then have it run the trial that is made."""

    def link(self, actors: int) -> Link | None:
        """The network from this many actors to the replay. None if they are all beside it."""


def by_role(
    actors: Mapping[int, Laps | None], replay: Laps | None, learner: Laps | None
) -> dict[str, Laps]:
    """Empty for a run without a trace."""
    named = {f"actor {number}": actors[number] for number in sorted(actors)}
    named |= {"replay": replay, "learner": learner}
    return {role: laps for role, laps in named.items() if laps}


def account(
    figures: Figures,
    ledger: Ledger,
    memory_bytes: dict[str, int],
    stalls: Mapping[str, float],
    faults: Sequence[Fault] = (),
) -> Figures:
    if not ledger.balanced:
        raise RunFailed(f"the ledger does not balance, so no figure can be trusted: {ledger}")
    more: dict[str, Any] = {"memory_bytes": memory_bytes} if isinstance(figures, Repeat) else {}
    figures = replace(figures, ledger=ledger, faults=list(faults), **more)
    refuse_stalls(stalls, figures.seconds, figures)
    return figures
