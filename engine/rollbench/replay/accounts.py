"""The replay's record of the rollouts that it has received from one actor."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rollbench.core.data.env_counts import EnvCounts
from rollbench.core.data.messages import CpuReading, Host
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Usage


@dataclass
class Account:
    """One actor's permits, received samples and latest timers, as the replay has seen them."""

    host: Host | None = None
    host_cpu: CpuReading | None = None
    envs: EnvCounts | None = None
    under_way: int = 0  # samples whose steps had begun but not ended at the latest hand-off
    gone: bool = False
    reserved: int = 0
    received: int = 0  # the number of samples received
    next_sequence: int = 0
    gaps: set[int] = field(default_factory=set)
    latest: Usage = field(default_factory=Usage)
    previous: Usage = field(default_factory=Usage)

    def accepts(self, sequence: int) -> bool:
        """Record a rollout's sequence number, and return whether to accept the rollout.

        Rollouts may arrive in any order. Duplicates, and rollouts from a dead actor, are refused.
        """
        if self.gone or (sequence < self.next_sequence and sequence not in self.gaps):
            return False
        self.gaps.discard(sequence)
        self.gaps.update(range(self.next_sequence, sequence))
        self.next_sequence = max(self.next_sequence, sequence + 1)
        return True

    def ledger(self, sizes: Sequence[int] | None) -> Ledger:
        """Count this actor's collected, lost and pending samples.

        `sizes` is the actor's own list of the sizes of its hand-offs, or None if it has died.
        """
        if sizes is None:  # a dead actor's total is known from its latest hand-off
            collected = int(self.latest.samples)
            return Ledger(collected, lost=collected - self.received if self.gaps else 0)
        missing = [*self.gaps, *range(self.next_sequence, len(sizes))]
        lost = sum(sizes[sequence] for sequence in missing)
        return Ledger(sum(sizes) + self.under_way, lost=lost, pending=self.under_way)
