"""n-step returns, as a pure function of a rollout."""

from typing import NamedTuple

import numpy as np

from rollbench.core.data.rollout import Ints, Rollout
from rollbench.core.data.spaces import Floats


class NStep(NamedTuple):
    """The n-step return, bootstrap discount and step count of each row of a rollout, all `[n]`.

    The TD target of row t is `returns[t] + discounts[t] · V(obs[t + spans[t]])`.
    """

    returns: Floats
    discounts: Floats
    spans: Ints


def n_step(rollout: Rollout, steps: int, gamma: float) -> NStep:
    """Compute the n-step return and the bootstrap discount of every row of a rollout.

        return(t) = Σ γ^k·r(t+k) over k < m
        discount(t) = γ^m, or 0 if the episode terminated within those m steps

    m is `steps`, or the number of rows left in the segment if that is smaller, so no sum crosses a
    reset. Near a time limit or the rollout's end, the target therefore bootstraps earlier.
    """
    rows = np.arange(len(rollout))
    ends = np.flatnonzero(rollout.last)
    spans = np.minimum(steps, ends[np.searchsorted(ends, rows)] - rows + 1)
    returns = rollout.rewards.copy()
    for k in range(1, int(spans.max())):
        returns[:-k] += np.where(spans[:-k] > k, gamma**k * rollout.rewards[k:], 0)
    discounts = np.where(rollout.terminated[rows + spans - 1], 0, gamma**spans)
    return NStep(returns, discounts.astype(np.float32), spans)
