"""References that stand in for the observations of a rollout that a shard holds."""

from dataclasses import replace

import numpy as np

from rollbench.core.data.rollout import Ints, Rollout

SHARD, ARRAY, ROW = range(3)
"""The columns of a reference. A deposit with the key k has the arrays 2k and 2k + 1, which are its
`obs` and its `last_obs`.
"""
NOWHERE = -1
"""The shard of a rollout that no shard took, because the run had ended."""


def with_references(rollout: Rollout, shard: int, key: int) -> Rollout:
    """Return the rollout with each observation replaced by its place in a shard."""

    def references(array: int, rows: int) -> Ints:
        columns = np.empty((rows, 3), np.int64)
        columns[:, SHARD], columns[:, ARRAY], columns[:, ROW] = shard, array, np.arange(rows)
        return columns

    obs = references(2 * key, len(rollout))
    return replace(rollout, obs=obs, last_obs=references(2 * key + 1, len(rollout.last_obs)))


def shard_of(rollout: Rollout) -> int:
    return int(rollout.obs[0, SHARD])


def key_of(rollout: Rollout) -> int:
    return int(rollout.obs[0, ARRAY]) // 2
