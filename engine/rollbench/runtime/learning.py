"""The learner's loop, which both runtimes run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from rollbench.config.job import Job
from rollbench.core.data.batches import UpdateOutcome
from rollbench.core.data.evaluation import Order, Score
from rollbench.core.data.messages import Draw, Host, Snapshot
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import Repeat, Training
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.core.process.watchdog import Watchdog
from rollbench.learner.interface import Learner
from rollbench.runtime.progress import LearnerState, Totals

Figures_co = TypeVar("Figures_co", Repeat, Training, covariant=True)
Figures = TypeVar("Figures", Repeat, Training)


class BatchSource(Protocol):
    """Where the learner gets its batches, and sends its weights and priorities."""

    host: Host  # the learner's
    parallel: bool  # whether the actors run at the same time as each other

    def ready(self) -> bool:
        """Whether `take` would return at once."""

    def take(self) -> tuple[Draw, bool]:
        """The next batch, and whether it had to wait for the actors. Laps the learner's timer."""

    def settle(self, outcome: UpdateOutcome, state: LearnerState) -> None:
        """Publish the weights and return the errors, without waiting."""

    def show(self, state: LearnerState) -> None:
        """Tell the watcher, between updates."""

    def evaluate(self, order: Order) -> Iterator[Score]:
        """Has the actors carry out an order. Yields the score so far now and then, and last."""

    def snapshot(self) -> Callable[[], Snapshot]:
        """Ask for the other roles' counters now, to be read later."""

    def close(self, state: LearnerState) -> int:
        """Stop the actors. Returns the first uses in batches that were drawn but never taken."""


@dataclass
class LearnerSession:
    """The learner's live objects, and its totals so far."""

    job: Job
    learner: Learner
    source: BatchSource
    timer: PhaseTimer
    watchdog: Watchdog  # over updates, and envs that run in this process
    totals: Totals = field(default_factory=Totals)
    diagnostics: dict[str, float] = field(default_factory=dict)  # of the latest update


class StopRule(Protocol[Figures_co]):
    """A `Task` under way, which decides when to stop: a `Window`, or a training `Budget`."""

    def state(self) -> LearnerState:
        """With any checkpoint that was taken at the latest update."""

    def reached(self, draw: Draw, waited: bool) -> bool:
        """Called after each update, with the device idle."""

    def figures(self) -> Figures_co:
        """The ledger, and the memory of other processes, are left for the runtime to fill in."""


class Task(Protocol[Figures_co]):
    """A picklable description of when to stop and what to measure."""

    def start(self, run: LearnerSession) -> StopRule[Figures_co]: ...


class LearnerLoop:
    """Takes batches through the learner. A GPU gets the next one while it trains on this one."""

    def __init__(self, run: LearnerSession) -> None:
        self._run = run
        self._overlap = run.learner.report().device == "cuda"
        self.staged: tuple[Draw, bool] | None = None
        self._taken = 0

    def update(self) -> tuple[Draw, bool, UpdateOutcome]:
        """The batch, whether the learner had to wait for it, and what came of training on it."""
        run = self._run
        draw, waited = self.staged or self._stage()
        with run.watchdog.updating():
            run.learner.launch()
            run.timer.lap("update")
            self.staged = self._stage() if self._overlap and run.source.ready() else None
            outcome = run.learner.finish()
        run.timer.lap("update")
        run.timer.note("trained", outcome.weights.version)
        run.totals, run.diagnostics = run.totals.after(draw.stats), outcome.diagnostics
        return draw, waited, outcome

    def _stage(self) -> tuple[Draw, bool]:
        draw, waited = self._run.source.take()
        self._run.learner.stage(draw.batch)
        self._run.timer.lap("transport")
        self._run.timer.note("taken", self._taken)
        self._taken += 1
        return draw, waited


def learn(run: LearnerSession, task: Task[Figures]) -> tuple[Figures, Ledger]:
    """Train until the task is done. The ledger holds the terms that the learner counts."""
    loop, goal = LearnerLoop(run), task.start(run)
    while True:
        draw, waited, outcome = loop.update()
        reached = goal.reached(draw, waited)
        state = goal.state()
        if reached:
            break
        run.source.settle(outcome, state)
    pending = run.source.close(state) + (loop.staged[0].stats.first_uses if loop.staged else 0)
    return goal.figures(), Ledger(used=run.totals.first_uses, pending=pending)
