"""Interleaves the repeats of several measurements, so that they can be compared fairly.

A machine's speed drifts. If all repeats of A ran before those of B, the drift would look like a
difference between A and B. Every command therefore measures in passes: each pass measures every
item once, and the order changes from one pass to the next.
"""

import random
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")


class Turn(NamedTuple, Generic[Item]):
    """One measurement to take: the number of the repeat, counted from 0, and the item."""

    repeat: int
    item: Item


class Schedule(Generic[Item]):
    """Decides the order in which items, such as a sweep's points, are measured in each pass.

    By default every other pass is reversed: ABC, CBA, ABC. With `shuffle_seed`, every pass is
    shuffled instead. The same seed yields the same passes, so a resumed run keeps its order.
    """

    def __init__(self, items: Iterable[Item], shuffle_seed: int | None = None) -> None:
        self._items = list(items)
        self._rng = None if shuffle_seed is None else random.Random(shuffle_seed)

    def next_pass(self) -> list[Item]:
        """Return every item once, in the order in which the next pass measures them."""
        if self._rng:
            return self._rng.sample(self._items, len(self._items))
        order, self._items = self._items, self._items[::-1]
        return order

    def turns(self, repeats: int) -> Iterator[Turn[Item]]:
        """Yield the measurements of `repeats` passes, one at a time and in order."""
        for repeat in range(repeats):
            for item in self.next_pass():
                yield Turn(repeat, item)
