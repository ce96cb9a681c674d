"""What an observer, such as the Prometheus exporter, is told while a sweep runs."""

from dataclasses import dataclass, field
from typing import Protocol

from rollbench.bench.result import Role, SweepResult
from rollbench.core.ledger import Ledger
from rollbench.core.timers import Phase


@dataclass(frozen=True)
class Live:
    # Totals over the sweep's points so far. All but `ledger.pending` only grow.
    ledger: Ledger = field(default_factory=Ledger)
    updates: int = 0
    restarts: int = 0
    seconds: dict[Role, dict[Phase, float]] = field(default_factory=dict)

    # The run under way. Between runs, and during a baseline's, these are zero, None or empty.
    actors: int = 0
    envs_per_actor: int = 0
    policy_lag: float | None = None
    replay_fill: float | None = None  # of the capacity (SAC), or of the outstanding limit (PPO)
    episode_return: float | None = None
    actor_samples: dict[int, int] = field(default_factory=dict)


class Observer(Protocol):
    """Called on the sweep's own thread, so it must not block."""

    def live(self, live: Live) -> None:
        """About twice a second during a run, and at its end."""

    def saved(self, result: SweepResult) -> None:
        """At the start, after every repeat, and at the end. The sweep goes on changing `result`."""
