"""The input buffers of an off-policy update, and the normalisation of observations and rewards."""

import torch
from torch import Tensor

from rollbench.core.data.batches import ReplayBatch, TransitionBatch
from rollbench.core.models.policy import OBS_CLIP, PolicySpec
from rollbench.core.options.learning import OffPolicyOptions
from rollbench.learner.compute.block import Block, Layout
from rollbench.learner.networks.preprocessing import Preprocessor, build_preprocessor

_OBSERVED_STEPS = 4  # only each update's first minibatches feed the observation statistics
_USUAL_REWARDS = 0.1, 100.0  # rewards are not rescaled while the largest |reward| is in this range


class TransitionInputs:
    """Normalises the observations and scales the rewards of an off-policy update.

    The replay stores both raw. They are normalised here with the newest statistics, so that old and
    new transitions are on the same scale.
    """

    def __init__(self, spec: PolicySpec, options: OffPolicyOptions, device: torch.device) -> None:
        self.preprocessor = build_preprocessor(spec.spaces.observations, spec.normalizes, device)
        self.preprocessor.hide_until_observed()
        self._normalizes = spec.normalizes
        self._largest_reward = torch.zeros((), device=device)
        self.reward_unit = torch.ones((), device=device)  # rewards are divided by this for training
        shape = (2, options.batch_size, spec.widths[0])
        self._x = None if spec.encoder else torch.zeros(shape, device=device)

    def state(self) -> list[Tensor]:
        statistics = [*self.preprocessor.state(), self._largest_reward]
        return statistics if self._normalizes else []

    def observe(self, inputs: Block) -> Tensor:
        """Update the running statistics from a batch, and return its rewards ÷ `reward_unit`.

        Next observations are left out, because many envs return a blank one when they terminate.
        """
        rewards, largest = inputs["rewards"], self._largest_reward
        if not self._normalizes:
            return rewards
        self.preprocessor.observe(inputs["obs"][:_OBSERVED_STEPS, 0].flatten(0, 1))
        torch.maximum(largest, rewards.abs().max(), out=largest)
        torch.div(largest, largest.clamp(*_USUAL_REWARDS), out=self.reward_unit)
        self.reward_unit.masked_fill_(largest == 0, 1)
        return rewards / self.reward_unit

    def __call__(self, obs: Tensor) -> Tensor:
        """Normalise one minibatch's observations and next observations, given as `[2, n, width]`.

        If the network has an encoder, they are returned unchanged, and the encoder normalises them.
        """
        if self._x is None:
            return obs
        x = self.preprocessor.encode(obs, self._x)
        return x.clamp_(-OBS_CLIP, OBS_CLIP) if self._normalizes else x


def transition_layout(
    spec: PolicySpec, options: OffPolicyOptions, preprocessor: Preprocessor
) -> Layout:
    """Return the shapes and dtypes of the input buffers of an off-policy update.

    The first axis is the gradient step. "obs" holds the observations and then the next ones.
    """
    steps, n, actions = options.steps_per_update, options.batch_size, spec.spaces.actions
    width, dtype = len(actions.counts), torch.int64 if actions.counts else torch.float32
    return {
        "obs": ((steps, 2, n, preprocessor.width), preprocessor.dtype),
        "actions": ((steps, n, width or actions.size), dtype),
        **dict.fromkeys(("rewards", "discounts", "weights"), ((steps, n), torch.float32)),
    }


def write_transitions(batch: ReplayBatch, into: Block, preprocessor: Preprocessor) -> None:
    shape = tuple(into["rewards"].shape)
    if not isinstance(batch, TransitionBatch) or batch.rewards.shape != shape:
        raise ValueError(f"this update trains on a TransitionBatch of exactly {shape} rows")
    preprocessor.write(batch.obs, into["obs"][:, 0])
    preprocessor.write(batch.next_obs, into["obs"][:, 1])
    for name in ("actions", "rewards", "discounts", "weights"):
        into[name].numpy()[:] = getattr(batch, name)
