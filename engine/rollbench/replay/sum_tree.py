"""A sum tree for prioritized sampling, compiled by numba, with batched updates and searches."""

import numpy as np

from rollbench.core.compiled import compiled
from rollbench.core.data.rollout import Ints
from rollbench.replay.prioritization import Doubles

# A node's eight children fill one cache line. Searching a million leaves then costs seven cache
# misses, where a binary tree would cost twenty.
_FAN = 8


class SumTree:
    """A tree of partial sums over `capacity` non-negative leaves, which all start at zero.

    A parent is always recomputed from its children, so rounding errors do not accumulate.
    """

    def __init__(self, capacity: int) -> None:
        widths = [-(-capacity // _FAN) * _FAN]
        while widths[0] > _FAN:
            widths.insert(0, -(-widths[0] // _FAN**2) * _FAN)
        self._levels = np.cumsum([0, *widths[:-1]])  # the offset of each level, top first
        spare = np.zeros(sum(widths) + _FAN)
        aligned = -spare.ctypes.data % 64 // 8
        self._nodes = spare[aligned : aligned + sum(widths)]
        self.leaves: Doubles = self._nodes[self._levels[-1] :][:capacity]
        self.set(np.empty(0, np.int64), np.empty(0))  # compile now, outside any measurement
        self.find(np.empty(0))

    @property
    def total(self) -> float:
        return float(self._nodes[:_FAN].sum())

    def set(self, leaves: Ints, values: Doubles) -> None:
        """Set the values of the given leaves. If a leaf is listed twice, the later value wins."""
        _set(self._nodes, self._levels, leaves, values)

    def find(self, fractions: Doubles) -> Ints:
        """Return the leaves at which the cumulative sum reaches the given fractions of the total.

        A leaf whose value is zero is never returned, unless all leaves are zero.
        """
        found = np.zeros(len(fractions), np.int64)
        _find(self._nodes, self._levels, fractions.copy(), found)
        return found


# Both functions process the whole array one level at a time, so that cache misses overlap.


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
            # Count instead of branching, because the CPU could not predict the branch. Unsigned
            # indices let numba skip its check for negative ones.
            for sibling in range(_FAN - 1):
                total += nodes[np.uint64(first + sibling)]
                before[sibling + 1] = total
                child += total <= target
            # Rounding can carry a target past the last non-zero child.
            while nodes[np.uint64(first + child)] == 0 and child > 0:
                child -= 1
            targets[i] = target - before[np.uint64(child)]
            found[i] = found[i] * _FAN + child
