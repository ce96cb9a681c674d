"""The learner's loop of fetching a batch and training on it, which both runtimes use."""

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
    """The learner's view of the other roles.

    It supplies batches, and takes weights and priorities.
    """

    host: Host  # the host that the learner runs on
    parallel: bool  # whether the actors run at the same time as each other

    def ready(self) -> bool:
        """Return whether the next batch has arrived, so that `take` would not wait."""

    def take(self) -> tuple[Draw, bool]:
        """Return the next batch, and whether the learner had to wait for the actors to fill it."""

    def settle(self, outcome: UpdateOutcome, state: LearnerState) -> None:
        """Send an update's weights to the actors and its errors to the replay, without waiting."""

    def show(self, state: LearnerState) -> None:
        """Send the learner's state to the driver at a time when no update does so."""

    def evaluate(self, order: Order) -> Iterator[Score]:
        """Have the actors carry out an evaluation order.

        Yield partial scores, then the final one.
        """

    def snapshot(self) -> Callable[[], Snapshot]:
        """Request the other roles' counters now, and return a function that waits for the reply."""

    def close(self, state: LearnerState) -> int:
        """Stop the actors, and return the count of new samples in prefetched, untrained batches."""


@dataclass
class LearnerSession:
    """The objects that the learner's loop works with during one run, and its totals so far."""

    job: Job
    learner: Learner
    source: BatchSource
    timer: PhaseTimer
    watchdog: Watchdog  # watches the updates, and any envs that run in this process
    totals: Totals = field(default_factory=Totals)
    diagnostics: dict[str, float] = field(default_factory=dict)  # from the latest update


class StopRule(Protocol[Figures_co]):
    """Decides after each update whether the learner should stop, and then reports the figures."""

    def state(self) -> LearnerState:
        """Return the state to show the driver, with any checkpoint taken at the latest update."""

    def reached(self, draw: Draw, waited: bool) -> bool:
        """Return whether to stop. This is called after each update, while the device is idle."""

    def figures(self) -> Figures_co:
        """Return the run's figures. The runtime fills in the ledger and the processes' memory."""


class Task(Protocol[Figures_co]):
    """Describes when a run stops and what it measures. It is pickled and sent to the learner."""

    def start(self, run: LearnerSession) -> StopRule[Figures_co]: ...


class LearnerLoop:
    """Feeds batches to the learner.

    On a GPU, it copies the next batch during the current update.
    """

    def __init__(self, run: LearnerSession) -> None:
        self._run = run
        self._overlap = run.learner.report().device == "cuda"
        self.staged: tuple[Draw, bool] | None = None
        self._taken = 0

    def update(self) -> tuple[Draw, bool, UpdateOutcome]:
        """Run one update. Return its batch, whether the learner waited for it, and its outcome."""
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
    """Train until the task is done. Return its figures, and the learner's part of the ledger."""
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
