"""The input buffers of an off-policy update."""

import torch

from rollbench.core.batches import Batch, TransitionBatch
from rollbench.core.learning_options import OffPolicyOptions
from rollbench.core.policy import PolicySpec
from rollbench.learner.engine.block import Block, Layout
from rollbench.learner.networks.preprocessing import Preprocessor


def transition_layout(
    spec: PolicySpec, options: OffPolicyOptions, preprocessor: Preprocessor
) -> Layout:
    """Each has a row for every gradient step. "obs" holds the observations, then the next ones."""
    steps, n, actions = options.steps_per_update, options.batch_size, spec.spaces.actions
    width, dtype = len(actions.counts), torch.int64 if actions.counts else torch.float32
    return {
        "obs": ((steps, 2, n, preprocessor.width), preprocessor.dtype),
        "actions": ((steps, n, width or actions.size), dtype),
        **dict.fromkeys(("rewards", "discounts", "weights"), ((steps, n), torch.float32)),
    }


def write_transitions(batch: Batch, into: Block, preprocessor: Preprocessor) -> None:
    shape = tuple(into["rewards"].shape)
    if not isinstance(batch, TransitionBatch) or batch.rewards.shape != shape:
        raise ValueError(f"this update trains on a TransitionBatch of exactly {shape} rows")
    preprocessor.write(batch.obs, into["obs"][:, 0])
    preprocessor.write(batch.next_obs, into["obs"][:, 1])
    for name in ("actions", "rewards", "discounts", "weights"):
        into[name].numpy()[:] = getattr(batch, name)
