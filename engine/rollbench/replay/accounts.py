"""What the replay has had from one actor, for the ledger and for the actor's rates."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rollbench.core.data.env_counts import EnvCounts
from rollbench.core.data.messages import CpuReading, Host
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Usage


@dataclass
class Account:
    host: Host | None = None
    host_cpu: CpuReading | None = None
    envs: EnvCounts | None = None
    under_way: int = 0  # samples, at its latest hand-off
    gone: bool = False
    reserved: int = 0
    received: int = 0  # samples
    next_sequence: int = 0
    gaps: set[int] = field(default_factory=set)
    latest: Usage = field(default_factory=Usage)
    previous: Usage = field(default_factory=Usage)

    def accepts(self, sequence: int) -> bool:
        """Each number once, in whatever order they come."""
        if self.gone or (sequence < self.next_sequence and sequence not in self.gaps):
            return False
        self.gaps.discard(sequence)
        self.gaps.update(range(self.next_sequence, sequence))
        self.next_sequence = max(self.next_sequence, sequence + 1)
        return True

    def ledger(self, sizes: Sequence[int] | None) -> Ledger:
        if sizes is None:  # its own record died with it, but each hand-off carried its total
            collected = int(self.latest.samples)
            return Ledger(collected, lost=collected - self.received if self.gaps else 0)
        missing = [*self.gaps, *range(self.next_sequence, len(sizes))]
        lost = sum(sizes[sequence] for sequence in missing)
        return Ledger(sum(sizes) + self.under_way, lost=lost, pending=self.under_way)
