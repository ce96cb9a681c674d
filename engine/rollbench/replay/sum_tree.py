"""A compiled sum tree that is updated and searched an array at a time."""

import numpy as np
from numpy.typing import NDArray

from rollbench.core.compiled import compiled
from rollbench.core.data.rollout import Ints

Doubles = NDArray[np.float64]

# A node's eight children fill one cache line, so a million leaves cost seven misses, not twenty.
_FAN = 8


class SumTree:
    """Non-negative values at `capacity` leaves, all zero at first.

    A parent is always summed afresh from its children, never adjusted, so it cannot drift.
    """

    def __init__(self, capacity: int) -> None:
        widths = [-(-capacity // _FAN) * _FAN]
        while widths[0] > _FAN:
            widths.insert(0, -(-widths[0] // _FAN**2) * _FAN)
        self._levels = np.cumsum([0, *widths[:-1]])  # where each starts; the top one first
        spare = np.zeros(sum(widths) + _FAN)
        aligned = -spare.ctypes.data % 64 // 8
        self._nodes = spare[aligned : aligned + sum(widths)]
        self.leaves: Doubles = self._nodes[self._levels[-1] :][:capacity]
        self.set(np.empty(0, np.int64), np.empty(0))  # compile now, before any clock starts
        self.find(np.empty(0))

    @property
    def total(self) -> float:
        return float(self._nodes[:_FAN].sum())

    def set(self, leaves: Ints, values: Doubles) -> None:
        """Where a leaf is named twice, the later value stands."""
        _set(self._nodes, self._levels, leaves, values)

    def find(self, fractions: Doubles) -> Ints:
        """The leaves at these fractions of the total: never a zero one, unless all are."""
        found = np.zeros(len(fractions), np.int64)
        _find(self._nodes, self._levels, fractions.copy(), found)
        return found


# Both walk one level at a time for the whole array, which lets the cache misses overlap.


@compiled()
def _set(nodes: Doubles, levels: Ints, leaves: Ints, values: Doubles) -> None:
    for i in range(len(leaves)):
        nodes[levels[-1] + leaves[i]] = values[i]
    shift = 0
    for level in range(len(levels) - 1, 0, -1):
        shift += 3
        previous = -1
        for leaf in leaves:
            parent = leaf >> shift
            if parent != previous:
                first = levels[level] + parent * _FAN
                total = 0.0
                for child in range(_FAN):
                    total += nodes[first + child]
                nodes[levels[level - 1] + parent] = total
                previous = parent


@compiled()
def _find(nodes: Doubles, levels: Ints, targets: Doubles, found: Ints) -> None:
    targets *= nodes[:_FAN].sum()
    before = np.zeros(_FAN)  # the sum of the siblings to each child's left
    for start in levels:
        for i in range(len(targets)):
            first = start + found[i] * _FAN
            target, total, child = targets[i], 0.0, 0
            # Counting, since no branch here could be predicted. Unsigned indices are not wrapped.
            for sibling in range(_FAN - 1):
                total += nodes[np.uint64(first + sibling)]
                before[sibling + 1] = total
                child += total <= target
            # Rounding can carry a target past the last child that holds anything.
            while nodes[np.uint64(first + child)] == 0 and child > 0:
                child -= 1
            targets[i] = target - before[np.uint64(child)]
            found[i] = found[i] * _FAN + child
