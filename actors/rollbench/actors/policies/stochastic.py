"""PPO's policy, which samples a categorical or Gaussian action and records its log-probability."""

from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from rollbench.actors.policies.network import NetworkPolicy
from rollbench.core.data.spaces import Array, Floats, Spaces
from rollbench.core.models.distributions import Categorical, Gaussian
from rollbench.core.models.policy import ALONE, BatchNetwork, EncoderSpec, Place, PolicySpec
from rollbench.core.models.recurrent_cell import RecurrentCell

_LEAST_UNIFORM = np.float32(2**-25)  # half the spacing of float32 draws, in place of a draw of 0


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

    def build(
        self, steps: int, envs: int, place: Place = ALONE, network: BatchNetwork | None = None
    ) -> NetworkPolicy:
        if not self.log_stds:
            return _CategoricalPolicy(self, steps, envs, network)
        kind = _GaussianPolicy if network is None else _ChangingGaussianPolicy
        return kind(self, steps, envs, network)

    def sample(self, xp: Any, outputs: Any, noise: Any) -> Any:
        scores = outputs + noise
        if not (counts := self.spaces.actions.counts):
            return scores
        spans = pairwise(accumulate(counts, initial=0))
        return xp.stack([scores[:, start:stop].argmax(1) for start, stop in spans], 1)


class _CategoricalPolicy(NetworkPolicy):
    def __init__(
        self, spec: PolicySpec, steps: int, envs: int, network: BatchNetwork | None
    ) -> None:
        super().__init__(spec, steps, envs, network)
        self._distribution = Categorical(spec.spaces.actions.counts)

    def begin_rollout(self, rng: np.random.Generator) -> None:
        """Draw Gumbel noise as −log(−log u), which in float32 is far faster than `rng.gumbel`."""
        uniform = np.maximum(rng.random(self._noise.shape, np.float32), _LEAST_UNIFORM)
        np.negative(np.log(-np.log(uniform)), out=self._noise)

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
        self._noise *= np.exp(self.network.log_std)

    def columns(self, steps: int) -> dict[str, Array]:
        log_probs = Gaussian(self.network.log_std).log_probs_of_offsets(self._noise[:steps])
        return super().columns(steps) | {"log_probs": log_probs}

    def _choose(self, outputs: Floats, step: int) -> Array:
        actions: Array = outputs + self._noise[step]
        return actions


class _ChangingGaussianPolicy(NetworkPolicy):
    """A Gaussian policy whose standard deviations may change with the weights during a rollout."""

    def __init__(
        self, spec: PolicySpec, steps: int, envs: int, network: BatchNetwork | None
    ) -> None:
        super().__init__(spec, steps, envs, network)
        self._log_stds = np.zeros((steps, spec.log_stds), np.float32)

    def columns(self, steps: int) -> dict[str, Array]:
        # Scaling a standard normal draw by σ divides its density by σ.
        standard = Gaussian(np.zeros_like(self._log_stds[0]))
        log_probs = standard.log_probs_of_offsets(self._noise[:steps])
        log_probs -= self._log_stds[:steps].sum(1, keepdims=True)
        return super().columns(steps) | {"log_probs": log_probs}

    def _choose(self, outputs: Floats, step: int) -> Array:
        self._log_stds[step] = log_std = self.network.log_std
        actions: Array = outputs + np.exp(log_std) * self._noise[step]
        return actions
