"""What the learner trains on in one update, and what it gives back."""

from dataclasses import dataclass, field

from rollbench.core.data.rollout import Rollout
from rollbench.core.data.spaces import Array, Floats
from rollbench.core.data.weights import Weights


@dataclass(frozen=True)
class SegmentBatch:
    """One on-policy update: exactly `batch_size` rows."""

    rollout: Rollout
    weights: Floats  # [n] importance weights; 1 for rows in their first use


@dataclass(frozen=True)
class TransitionBatch:
    """One off-policy update: `steps_per_update` gradient steps of `batch_size` rows each.

    The arrays may be read-only, strided views of one packed block.
    """

    obs: Array  # [steps, batch, *shape]
    actions: Array  # [steps, batch, size or choices]
    rewards: Floats  # [steps, batch], discounted and summed over up to n steps
    next_obs: Array  # [steps, batch, *shape], after those steps
    discounts: Floats  # [steps, batch], of the value there: γ^steps, or 0 after a termination
    weights: Floats  # [steps, batch] importance weights; the largest in each step is 1


Batch = SegmentBatch | TransitionBatch


@dataclass(frozen=True)
class UpdateOutcome:
    """The result of one update. Its arrays are the receiver's to keep."""

    weights: Weights
    errors: Floats  # one per row, flat: the absolute TD error or advantage, for priorities
    diagnostics: dict[str, float] = field(default_factory=dict)  # of its last gradient step
