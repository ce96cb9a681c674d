"""The ledger, which accounts for every sample: collected = used + dropped + lost + pending."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Ledger:
    """The counts of what became of the collected samples.

    Each count is taken where the event happens, and none is derived from the others, so `balanced`
    really checks that no sample went missing.
    """

    collected: int = 0
    """The samples that the actors handed off to the replay."""
    used: int = 0
    """The samples that were trained on at least once (on-policy) or admitted to the replay's table
    (off-policy).
    """
    dropped: int = 0
    """The samples that were discarded because they were older than `--max-policy-lag` allows."""
    lost: int = 0
    """The samples that an actor handed off but that never reached the replay's table, or that
    waited in a shard when it was lost.
    """
    pending: int = 0
    """The samples that were still queued or prefetched when the run stopped."""
    erased: int = 0
    """How many of the `used` samples an off-policy shard still held when it was lost."""

    @property
    def balanced(self) -> bool:
        return self.collected == self.used + self.dropped + self.lost + self.pending

    def __add__(self, other: "Ledger") -> "Ledger":
        return Ledger(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))
