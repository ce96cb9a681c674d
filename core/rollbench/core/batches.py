"""What the learner trains on in one update, and what it gives back."""

from dataclasses import dataclass

from rollbench.core.rollout import Rollout
from rollbench.core.spaces import Array, Floats
from rollbench.core.weights import Weights


@dataclass(frozen=True)
class SegmentBatch:
    """One PPO update: exactly `batch_size` rows."""

    rollout: Rollout
    weights: Floats  # [n] importance weights; 1 for rows in their first use


@dataclass(frozen=True)
class TransitionBatch:
    """One SAC update: `steps_per_update` gradient steps of `batch_size` rows each.

    The arrays may be read-only, strided views of one packed block.
    """

    obs: Array  # [steps, batch, *shape]
    actions: Floats  # [steps, batch, size]
    rewards: Floats  # [steps, batch]
    next_obs: Array  # [steps, batch, *shape]
    terminated: Floats  # [steps, batch], 0 or 1
    weights: Floats  # [steps, batch] importance weights; the largest in each step is 1


Batch = SegmentBatch | TransitionBatch


@dataclass(frozen=True)
class Outcome:
    """The result of one update. Its arrays are the receiver's to keep."""

    weights: Weights
    errors: Floats  # one per row, flat: absolute TD error (SAC) or absolute advantage (PPO)
