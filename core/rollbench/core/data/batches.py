"""The batches that the learner trains on, and the result of training on one."""

from dataclasses import dataclass, field

from rollbench.core.data.rollout import Rollout
from rollbench.core.data.spaces import Array, Floats
from rollbench.core.data.weights import Weights


@dataclass(frozen=True)
class SegmentBatch:
    """The data for one on-policy update: exactly `batch_size` rows, in segments of episodes."""

    rollout: Rollout
    weights: Floats  # [n] importance weights; 1 for rows that are trained on for the first time


@dataclass(frozen=True)
class TransitionBatch:
    """The data for one off-policy update: `steps_per_update` minibatches of `batch_size` rows.

    The arrays may be read-only, strided views of one packed block of memory. Images are cut into
    frames, as `frames.cut` describes.
    """

    obs: Array  # [steps, batch, *shape]
    actions: Array  # [steps, batch, size or choices]
    rewards: Floats  # [steps, batch], the discounted sum of the next m ≤ --n-step rewards
    next_obs: Array  # [steps, batch, *shape], the observation m env steps later
    discounts: Floats  # [steps, batch], for the value of next_obs: γ^m, or 0 after a termination
    weights: Floats  # [steps, batch] importance weights; the largest in each minibatch is 1


ReplayBatch = SegmentBatch | TransitionBatch


@dataclass(frozen=True)
class UpdateOutcome:
    """The result of one learner update. Its arrays are copies, so the receiver may keep them."""

    weights: Weights
    errors: Floats  # each row's absolute TD error or advantage, flat; sets the replay's priorities
    diagnostics: dict[str, float] = field(default_factory=dict)  # from the last gradient step
