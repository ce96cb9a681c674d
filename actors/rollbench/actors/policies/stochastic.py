"""PPO's policy, which samples a categorical or Gaussian action and records its log-probability."""

from typing import Any, Self

import numpy as np

from rollbench.actors.policies.network import NetworkPolicy
from rollbench.core.data.spaces import Array, Floats, Spaces
from rollbench.core.models.distributions import Categorical, Gaussian
from rollbench.core.models.policy import ALONE, EncoderSpec, Place, PolicySpec
from rollbench.core.models.recurrent_cell import RecurrentCell


class StochasticSpec(PolicySpec):
    """Describes PPO's policy. The network outputs logits, or means if the actions are a Box."""

    algo, activation = "ppo", "tanh"

    @classmethod
    def of(cls, options: Any, spaces: Spaces, encoder: EncoderSpec | None) -> Self:
        cell = getattr(options, "recurrent", None)  # a user's algorithm has no such option
        memory = RecurrentCell(cell, options.hidden[-1], options.sequence_length) if cell else None
        return cls(spaces, options.hidden, encoder, memory=memory, normalizes=options.normalize)

    @property
    def clips(self) -> bool:
        return True

    @property
    def head(self) -> str:
        return "categorical" if self.spaces.actions.counts else "gaussian"

    @property
    def log_stds(self) -> int:
        return 0 if self.spaces.actions.counts else self.outputs

    def build(self, steps: int, envs: int, place: Place = ALONE) -> NetworkPolicy:
        return (_GaussianPolicy if self.log_stds else _CategoricalPolicy)(self, steps, envs)


class _CategoricalPolicy(NetworkPolicy):
    def __init__(self, spec: PolicySpec, steps: int, envs: int) -> None:
        super().__init__(spec, steps, envs)
        self._distribution = Categorical(spec.spaces.actions.counts)

    def begin_rollout(self, rng: np.random.Generator) -> None:
        self._noise[:] = rng.gumbel(size=self._noise.shape)

    def columns(self, steps: int) -> dict[str, Array]:
        logits = self._outputs[:steps].reshape(-1, self._outputs.shape[2])
        actions = self._actions[:steps].reshape(-1, self._actions.shape[2])
        by_choice = self._distribution.log_probs_by_choice(logits.T.copy(), actions)
        log_probs = by_choice.T.copy().sum(1)  # along a row, NumPy sums with less rounding
        return super().columns(steps) | {"log_probs": log_probs.reshape(steps, -1)}

    def _choose(self, outputs: Floats, step: int) -> Array:
        return self._distribution.sample(outputs, self._noise[step])


class _GaussianPolicy(NetworkPolicy):
    def begin_rollout(self, rng: np.random.Generator) -> None:
        super().begin_rollout(rng)
        self._noise *= np.exp(self._arrays.log_std)

    def columns(self, steps: int) -> dict[str, Array]:
        log_probs = Gaussian(self._arrays.log_std).log_probs_of_offsets(self._noise[:steps])
        return super().columns(steps) | {"log_probs": log_probs}

    def _choose(self, outputs: Floats, step: int) -> Array:
        actions: Array = outputs + self._noise[step]
        return actions
