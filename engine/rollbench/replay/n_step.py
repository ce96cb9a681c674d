"""n-step returns, as a pure function of a rollout."""

from typing import NamedTuple

import numpy as np

from rollbench.core.data.rollout import Ints, Rollout
from rollbench.core.data.spaces import Floats


class NStep(NamedTuple):
    """`[n]` each. A row's target is `returns + discounts · V(the observation `spans` steps on)`."""

    returns: Floats
    discounts: Floats
    spans: Ints


def n_step(rollout: Rollout, steps: int, gamma: float) -> NStep:
    """Σ γ^k·r(t+k) over k < m, and γ^m, where m is `steps` or what is left of the row's segment.

    So no sum crosses a reset. At a time limit or at the rollout's end, fewer rewards are summed
    and the rest is bootstrapped. After a termination the discount is zero.
    """
    rows = np.arange(len(rollout))
    ends = np.flatnonzero(rollout.last)
    spans = np.minimum(steps, ends[np.searchsorted(ends, rows)] - rows + 1)
    returns = rollout.rewards.copy()
    for k in range(1, int(spans.max())):
        returns[:-k] += np.where(spans[:-k] > k, gamma**k * rollout.rewards[k:], 0)
    discounts = np.where(rollout.terminated[rows + spans - 1], 0, gamma**spans)
    return NStep(returns, discounts.astype(np.float32), spans)
