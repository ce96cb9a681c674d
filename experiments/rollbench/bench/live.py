"""Feeds a running sweep's counters to an observer, such as the Prometheus exporter."""

from dataclasses import dataclass, field, replace
from typing import Protocol

from rollbench.config.job import Job
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Phase, Usage
from rollbench.results.common import RoleName
from rollbench.results.sweep import SweepResult
from rollbench.runtime.progress import Progress, ShardLoad, Totals
from rollbench.runtime.roles import INFERENCE


@dataclass(frozen=True)
class Live:
    """The counters of a sweep or a training run while it is under way."""

    # Totals over the sweep's points so far. All but `ledger.pending` only grow.
    ledger: Ledger = field(default_factory=Ledger)
    updates: int = 0
    restarts: int = 0
    seconds: dict[RoleName, dict[Phase, float]] = field(default_factory=dict)
    inference: Usage | None = None  # None until a run has had an inference server

    # The run under way. Between runs, and during a baseline's, these are zero, None or empty.
    actors: int = 0
    envs_per_actor: int = 0
    policy_lag: float | None = None
    # The share in use of the replay's capacity (off-policy) or of the lag bound (on-policy).
    replay_fill: float | None = None
    episode_return: float | None = None
    actor_samples: dict[int, int] = field(default_factory=dict)
    shards: dict[int, ShardLoad] = field(default_factory=dict)
    # Only a training run has these.
    diagnostics: dict[str, float] = field(default_factory=dict)
    evaluation_return: float | None = None

    def totals(self) -> "Live":
        """Return the totals alone, without the figures of the run under way."""
        return Live(self.ledger, self.updates, self.restarts, self.seconds, self.inference)


class Observer(Protocol):
    """Receives a sweep's progress. It is called on the sweep's own thread, and must not block."""

    def live(self, live: Live) -> None:
        """Receive the current counters, about twice a second during a run and once at its end."""

    def saved(self, result: SweepResult) -> None:
        """Receive the result each time it is saved. The sweep goes on changing the same object."""


class LiveFeed:
    """Adds the current run's counters to those of a sweep's earlier runs, and tells an observer."""

    def __init__(self, observer: Observer | None) -> None:
        self._observer = observer
        self._earlier = self._latest = Live()
        self._totals = Totals()

    def update(self, job: Job, progress: Progress) -> None:
        if self._observer is None:
            return
        earlier, totals = self._earlier, progress.learner.totals
        used, lag = totals.used - self._totals.used, totals.lag_sum - self._totals.lag_sum
        self._totals, inference = totals, earlier.inference
        if server := progress.roles.get(INFERENCE.name):
            inference = (inference or Usage()) + server
        self._latest = Live(
            ledger=earlier.ledger + progress.ledger,
            updates=earlier.updates + totals.updates,
            restarts=earlier.restarts + progress.restarts,
            seconds=earlier.seconds
            | {
                role: (Usage(earlier.seconds.get(role, {})) + usage).phases
                for role, usage in progress.roles.items()
            },
            inference=inference,
            actors=job.actors,
            envs_per_actor=job.collector.envs,
            policy_lag=lag / used if used else self._latest.policy_lag,
            replay_fill=progress.fill,
            episode_return=progress.episode_return,
            actor_samples=progress.actor_samples,
            shards=progress.shards,
            diagnostics=reading.values if (reading := progress.learner.reading) else {},
            evaluation_return=curve[-1].mean_return if (curve := progress.learner.curve) else None,
        )
        self._observer.live(self._latest)

    def end_run(self, ledger: Ledger | None) -> None:
        """Add a run to the totals, with its final ledger, or its latest live one if it failed."""
        latest = self._latest
        total = latest.ledger if ledger is None else self._earlier.ledger + ledger
        self._earlier = self._latest = replace(latest.totals(), ledger=total)
        self._totals = Totals()
        if self._observer is not None:
            self._observer.live(self._latest)
