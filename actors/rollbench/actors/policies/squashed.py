"""SAC's policy, which samples from a Gaussian and squashes the sample with tanh."""

from typing import Any

import numpy as np

from rollbench.actors.policies.network import NetworkPolicy
from rollbench.core.data.spaces import Array, BoxActions, DiscreteActions, Floats, Spaces
from rollbench.core.models.distributions import LOG_STD_MAX, LOG_STD_MIN
from rollbench.core.models.policy import ALONE, BatchNetwork, Place, PolicySpec


class SquashedSpec(PolicySpec):
    """Describes SAC's policy. Its network outputs means, followed by log standard deviations."""

    algo, head, squashes = "sac", "squashed", True

    @staticmethod
    def unsuited(spaces: Spaces, env: str) -> str | None:
        if not isinstance(spaces.actions, BoxActions):
            others = "ppo or dqn" if isinstance(spaces.actions, DiscreteActions) else "ppo"
            return f"needs Box actions, and {env} has discrete ones. Use --algo {others}."
        if not spaces.actions.bounded:
            return (
                f"needs bounded actions, and {env} has unbounded ones. "
                "Give its action space finite bounds, or use --algo ppo."
            )
        return None

    @property
    def outputs(self) -> int:
        return 2 * self.spaces.actions.size

    def build(
        self, steps: int, envs: int, place: Place = ALONE, network: BatchNetwork | None = None
    ) -> NetworkPolicy:
        return _SquashedPolicy(self, steps, envs, network)

    def sample(self, xp: Any, outputs: Any, noise: Any) -> Any:
        size = noise.shape[1]
        log_std = xp.clip(outputs[:, size:], LOG_STD_MIN, LOG_STD_MAX)
        return xp.tanh(outputs[:, :size] + xp.exp(log_std) * noise)


class _SquashedPolicy(NetworkPolicy):
    def _choose(self, outputs: Floats, step: int) -> Array:
        size = self._noise.shape[2]
        log_std = np.minimum(np.maximum(outputs[:, size:], LOG_STD_MIN), LOG_STD_MAX)
        actions: Array = np.tanh(outputs[:, :size] + np.exp(log_std) * self._noise[step])
        return actions
