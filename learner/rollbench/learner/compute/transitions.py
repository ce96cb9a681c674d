"""The input buffers of an off-policy update, and the normalisation of what they hold."""

import torch
from torch import Tensor

from rollbench.core.data.batches import Batch, TransitionBatch
from rollbench.core.models.policy import OBS_CLIP, PolicySpec
from rollbench.core.options.learning import OffPolicyOptions
from rollbench.learner.compute.block import Block, Layout
from rollbench.learner.networks.preprocessing import Preprocessor, build_preprocessor

_OBSERVED_STEPS = 4  # gradient steps of each update, whose rows move the statistics
_USUAL_REWARDS = 0.1, 100.0  # the range of the largest reward in which rewards stay as they are


class TransitionInputs:
    """Turns an off-policy update's stored observations into a network's input, and scales rewards.

    The replay keeps both raw. They are normalised here, with the newest statistics, so its old rows
    mean the same as its new ones.
    """

    def __init__(self, spec: PolicySpec, options: OffPolicyOptions, device: torch.device) -> None:
        self.preprocessor = build_preprocessor(spec.spaces.observations, spec.normalizes, device)
        self.preprocessor.start_blind()
        self._normalizes = spec.normalizes
        self._largest_reward = torch.zeros((), device=device)
        self.reward_unit = torch.ones((), device=device)  # in which the networks learn values
        shape = (2, options.batch_size, spec.widths[0])
        self._x = None if spec.encoder else torch.zeros(shape, device=device)

    def state(self) -> list[Tensor]:
        statistics = [*self.preprocessor.state(), self._largest_reward]
        return statistics if self._normalizes else []

    def observe(self, inputs: Block) -> Tensor:
        """Moves the statistics before an update trains, and returns its rewards in `reward_unit`.

        Next observations are left out, since many envs return a blank one as they terminate.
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
        """From one gradient step's `[2, n, width]`. An encoder takes them as they are stored."""
        if self._x is None:
            return obs
        x = self.preprocessor.encode(obs, self._x)
        return x.clamp_(-OBS_CLIP, OBS_CLIP) if self._normalizes else x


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
