"""Converts the replay's batches to the form that a user's algorithm receives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from rollbench.core.data import batches
from rollbench.core.data.batches import TransitionBatch
from rollbench.core.data.rollout import VERSIONS
from rollbench.core.data.spaces import Array


@dataclass(frozen=True)
class Batch:
    """The `n` transitions, on the learner's device, that a user's algorithm trains on in one call.

    A row's TD target is `rewards + discounts · V(next_obs)`.
    """

    obs: Any  # already preprocessed, ready to pass to the policy's network
    next_obs: Any
    actions: Tensor  # int64 [n, choices], or float32 [n, size] with bounds of −1 and 1
    rewards: Tensor
    discounts: Tensor  # 0 after a termination
    weights: Tensor  # importance weights, for the loss
    masks: Tensor | None  # [n, options], true where an action is allowed
    next_masks: Tensor | None
    # On-policy only. Rows are consecutive steps of one env, and this is true where such a run ends.
    last: Tensor | None = None
    log_probs: Tensor | None = None  # under the policy that acted


def arrays_by_step(batch: batches.ReplayBatch, gamma: float) -> list[dict[str, Array]]:
    """Split a batch into one dict of arrays for each call to the user's `update` method."""
    if isinstance(batch, TransitionBatch):
        return [{n: a[step] for n, a in vars(batch).items()} for step in range(len(batch.rewards))]
    rollout = batch.rollout
    own = {name: getattr(rollout, name) for name in ("obs", "actions", "rewards", "last")}
    discounts = np.float32(gamma) * ~rollout.terminated
    more = {"next_obs": rollout.next_obs(), "discounts": discounts, "weights": batch.weights}
    extras = {name: column for name, column in rollout.extras.items() if name != VERSIONS}
    return [own | more | extras]
