"""The learner's loop, which both runtimes run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeVar

from rollbench.core.batches import Outcome
from rollbench.core.ledger import Ledger
from rollbench.core.measurements import Evaluation, Repeat, Training
from rollbench.core.messages import Draw, Snapshot, Tally
from rollbench.core.timers import PhaseTimer
from rollbench.runtime.job import Job

if TYPE_CHECKING:
    from rollbench.learner.interface import Learner

Figures_co = TypeVar("Figures_co", Repeat, Training, covariant=True)
Figures = TypeVar("Figures", Repeat, Training)


@dataclass(frozen=True)
class Progress:
    stage: str = "warming up"
    samples: int = 0
    updates: int = 0
    curve: tuple[Evaluation, ...] = ()
    actor_pace: float | None = None  # samples per second of one actor that is not held back


@dataclass(frozen=True)
class Totals:
    """Sums over the batches trained on so far. `Tally` explains the terms."""

    updates: int = 0
    trained: float = 0.0
    rows: int = 0
    first_uses: int = 0
    used: int = 0
    lag_sum: int = 0

    @property
    def policy_lag(self) -> float:
        return self.lag_sum / self.used

    def samples_per_insert(self, prefill: int) -> float:
        return self.rows / (self.used - prefill)

    def after(self, tally: Tally) -> "Totals":
        return Totals(
            self.updates + 1,
            self.trained + tally.trained,
            self.rows + tally.rows,
            self.first_uses + tally.first_uses,
            self.used + tally.used,
            self.lag_sum + tally.lag_sum,
        )


class Supply(Protocol):
    """The learner's end of the pipeline."""

    parallel: bool  # whether the actors run at the same time as each other

    def ready(self) -> bool:
        """Whether `take` would return at once."""

    def take(self) -> tuple[Draw, bool]:
        """The next batch, and whether it had to wait for the actors. Laps the learner's timer."""

    def settle(self, outcome: Outcome, progress: Progress) -> None:
        """Publish the weights and return the errors, without waiting."""

    def snapshot(self) -> Callable[[], Snapshot]:
        """Ask for the other roles' counters now, to be read later."""

    def close(self) -> int:
        """Stop the actors. Returns the first uses in batches that were drawn but never taken."""


@dataclass
class Run:
    """What a goal can look at."""

    job: Job
    learner: "Learner"
    supply: Supply
    timer: PhaseTimer
    totals: Totals = field(default_factory=Totals)


class Goal(Protocol[Figures_co]):
    def reached(self, draw: Draw, waited: bool) -> bool:
        """Called after each update, with the device idle."""

    def progress(self) -> Progress: ...

    def figures(self) -> Figures_co:
        """The ledger, and the memory of other processes, are left for the runtime to fill in."""


class Task(Protocol[Figures_co]):
    """A picklable description of when to stop and what to measure."""

    def start(self, run: Run) -> Goal[Figures_co]: ...


def learn(run: Run, task: Task[Figures]) -> tuple[Figures, Ledger]:
    """Train until the task is done. The ledger holds the terms that the learner counts."""
    learner, supply, timer = run.learner, run.supply, run.timer
    overlap = learner.report().device == "cuda"
    goal = task.start(run)

    def stage() -> tuple[Draw, bool]:
        draw, waited = supply.take()
        learner.stage(draw.batch)
        timer.lap("transport")
        return draw, waited

    staged = None
    while True:
        draw, waited = staged or stage()
        learner.launch()
        timer.lap("update")
        staged = stage() if overlap and supply.ready() else None
        outcome = learner.finish()
        timer.lap("update")
        run.totals = run.totals.after(draw.tally)
        if goal.reached(draw, waited):
            break
        supply.settle(outcome, goal.progress())
    pending = supply.close() + (staged[0].tally.first_uses if staged else 0)
    return goal.figures(), Ledger(used=run.totals.first_uses, pending=pending)
