"""The replay's batches as a user's algorithm receives them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from rollbench.core.data import batches
from rollbench.core.data.batches import TransitionBatch
from rollbench.core.data.spaces import Array


@dataclass(frozen=True)
class Batch:
    """`n` rows, on the learner's device. A row's target is `rewards + discounts · V(next_obs)`."""

    obs: Any  # as the policy's network takes them
    next_obs: Any
    actions: Tensor  # int64 [n, choices], or float32 [n, size] with bounds of −1 and 1
    rewards: Tensor
    discounts: Tensor  # 0 after a termination
    weights: Tensor  # importance weights, for the loss
    masks: Tensor | None  # [n, options], true where an action is allowed
    next_masks: Tensor | None
    # On-policy rows are consecutive steps of one env, up to and including a `last` one.
    last: Tensor | None = None
    log_probs: Tensor | None = None  # under the policy that acted


def arrays_by_step(batch: batches.Batch, gamma: float) -> list[dict[str, Array]]:
    """The columns of each call to the algorithm."""
    if isinstance(batch, TransitionBatch):
        return [{n: a[step] for n, a in vars(batch).items()} for step in range(len(batch.rewards))]
    rollout = batch.rollout
    own = {name: getattr(rollout, name) for name in ("obs", "actions", "rewards", "last")}
    discounts = np.float32(gamma) * ~rollout.terminated
    more = {"next_obs": rollout.next_obs(), "discounts": discounts, "weights": batch.weights}
    return [own | more | rollout.extras]
