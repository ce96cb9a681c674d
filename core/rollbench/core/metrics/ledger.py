"""The account of every sample."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Ledger:
    """Each term is counted where it happens and none is derived, so `balanced` is a real check."""

    collected: int = 0  # handed off by an actor
    used: int = 0  # trained on at least once (on-policy), or admitted to the table (off-policy)
    dropped: int = 0  # older than the policy-lag bound when its turn came
    lost: int = 0  # handed off, but its sequence number never reached the replay
    pending: int = 0  # still queued or prefetched when the run stopped

    @property
    def balanced(self) -> bool:
        return self.collected == self.used + self.dropped + self.lost + self.pending

    def __add__(self, other: "Ledger") -> "Ledger":
        return Ledger(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))
