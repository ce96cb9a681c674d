"""The learner's loop, which both runtimes run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeVar

from rollbench.config.job import Job
from rollbench.core.batches import Outcome
from rollbench.core.checkpoint import Checkpoint
from rollbench.core.ledger import Ledger
from rollbench.core.measurements import Evaluation, Repeat, Training
from rollbench.core.messages import Draw, Host, Snapshot
from rollbench.core.timers import PhaseTimer
from rollbench.core.watchdog import Watchdog
from rollbench.runtime.progress import LearnerState, Totals

if TYPE_CHECKING:
    from rollbench.learner.interface import Learner

Figures_co = TypeVar("Figures_co", Repeat, Training, covariant=True)
Figures = TypeVar("Figures", Repeat, Training)


class BatchSource(Protocol):
    """The learner's end of the pipeline."""

    host: Host  # the learner's
    parallel: bool  # whether the actors run at the same time as each other

    def ready(self) -> bool:
        """Whether `take` would return at once."""

    def take(self) -> tuple[Draw, bool]:
        """The next batch, and whether it had to wait for the actors. Laps the learner's timer."""

    def settle(self, outcome: Outcome, state: LearnerState) -> None:
        """Publish the weights and return the errors, without waiting."""

    def snapshot(self) -> Callable[[], Snapshot]:
        """Ask for the other roles' counters now, to be read later."""

    def close(self, state: LearnerState) -> int:
        """Stop the actors. Returns the first uses in batches that were drawn but never taken."""


@dataclass
class Run:
    """What a goal can look at."""

    job: Job
    learner: "Learner"
    source: BatchSource
    timer: PhaseTimer
    watchdog: Watchdog  # over envs that run in this process
    totals: Totals = field(default_factory=Totals)


class Goal(Protocol[Figures_co]):
    stage: str
    curve: tuple[Evaluation, ...]
    checkpoint: Checkpoint | None  # if one was taken at the latest update

    def reached(self, draw: Draw, waited: bool) -> bool:
        """Called after each update, with the device idle."""

    def figures(self) -> Figures_co:
        """The ledger, and the memory of other processes, are left for the runtime to fill in."""


class Task(Protocol[Figures_co]):
    """A picklable description of when to stop and what to measure."""

    def start(self, run: Run) -> Goal[Figures_co]: ...


def learn(run: Run, task: Task[Figures]) -> tuple[Figures, Ledger]:
    """Train until the task is done. The ledger holds the terms that the learner counts."""
    learner, source, timer = run.learner, run.source, run.timer
    overlap = learner.report().device == "cuda"
    goal = task.start(run)

    def stage() -> tuple[Draw, bool]:
        draw, waited = source.take()
        learner.stage(draw.batch)
        timer.lap("transport")
        return draw, waited

    staged = None
    while True:
        draw, waited = staged or stage()
        learner.launch()
        timer.lap("update")
        staged = stage() if overlap and source.ready() else None
        outcome = learner.finish()
        timer.lap("update")
        run.totals = run.totals.after(draw.stats)
        reached = goal.reached(draw, waited)
        state = LearnerState(goal.stage, goal.curve, run.totals, timer.phases(), goal.checkpoint)
        if reached:
            break
        source.settle(outcome, state)
    pending = source.close(state) + (staged[0].stats.first_uses if staged else 0)
    return goal.figures(), Ledger(used=run.totals.first_uses, pending=pending)
