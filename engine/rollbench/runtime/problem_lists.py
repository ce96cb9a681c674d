"""Detects an env that plays a fixed list of problems in order, which can bias an evaluation.

All copies of such an env are at the same place in the list, so a few episodes from each of many
copies cover only a few of the problems.
"""

import numpy as np
from numpy.typing import NDArray

Returns = NDArray[np.float64]

_SHUFFLES, _MOST_COMPARED = 999, 50
_BY_CHANCE = 3.0  # standard errors


def copies_are_in_step(by_copy: list[Returns]) -> bool:
    """Return whether the env copies' returns rise and fall together from episode to episode.

    This is Friedman's test on each copy's ranks, with a p-value of 0.001 by permutation.
    """
    by_copy = [played for played in by_copy if len(played) > 1][:_MOST_COMPARED]
    if len(by_copy) < 2:
        return False
    rounds = min(_MOST_COMPARED, *map(len, by_copy))
    returns = np.array([played[:rounds] for played in by_copy])
    gaps = returns[:, :, None] - returns[:, None, :]
    rounding = 1e-9 * np.abs(returns).max()
    ranks = np.where(np.abs(gaps) > rounding, np.sign(gaps), 0).sum(2)
    shuffled = np.random.default_rng(0).permuted(np.tile(ranks, (_SHUFFLES, 1, 1)), axis=2)
    agreement, by_chance = (np.square(each.sum(-2)).sum(-1) for each in (ranks, shuffled))
    return bool(agreement > by_chance.max())


def drift_of(returns: Returns) -> float:
    """Return the gap between the mean returns of the first and second halves, or 0 if it is noise.

    The noise is estimated from neighbouring episodes, so that a trend does not count as noise.
    """
    half = len(returns) // 2
    if half < 2:
        return 0.0
    gap = abs(float(returns[:half].mean() - returns[-half:].mean()))
    noise = float(np.diff(returns).std()) / np.sqrt(2)
    by_chance = _BY_CHANCE * noise * np.sqrt(2 / half) + 1e-9 * np.abs(returns).max()
    return gap if gap > by_chance else 0.0
