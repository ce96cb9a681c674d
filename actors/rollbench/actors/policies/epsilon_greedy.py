"""DQN's ε-greedy policy: a random allowed action with probability ε, and otherwise the best one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rollbench.actors.policies.network import NetworkPolicy
from rollbench.core.data.spaces import FORBIDDEN, Array, BoxActions, DiscreteActions, Floats, Spaces
from rollbench.core.models.policy import ALONE, BatchNetwork, EncoderSpec, Place, PolicySpec


@dataclass(frozen=True)
class EpsilonGreedySpec(PolicySpec):
    """Describes an ε-greedy policy whose network outputs one value for each action.

    As in Ape-X, env i of N explores with probability ε^(1 + α·i ÷ (N − 1)).
    """

    epsilon: float = 0.0
    alpha: float = 0.0

    algo, head, stochastic = "dqn", "ε-greedy", False

    @classmethod
    def of(cls, options: Any, spaces: Spaces, encoder: EncoderSpec | None) -> Self:
        exploration = options.epsilon, options.epsilon_alpha
        return cls(spaces, options.hidden, encoder, *exploration, normalizes=options.normalize)

    @staticmethod
    def unsuited(spaces: Spaces, env: str) -> str | None:
        if isinstance(spaces.actions, DiscreteActions):
            return None
        if isinstance(spaces.actions, BoxActions):
            return f"needs Discrete actions, and {env} has Box ones. Use --algo sac or ppo."
        return f"needs one Discrete action, and {env} has several choices. Use --algo ppo."

    def build(
        self, steps: int, envs: int, place: Place = ALONE, network: BatchNetwork | None = None
    ) -> NetworkPolicy:
        ladder = self.epsilon ** np.linspace(1, 1 + self.alpha, place.actors * envs)
        # The ε values are assigned to actors round-robin, so that a slow or dead actor does not
        # remove all of the highest or all of the lowest values.
        return _EpsilonGreedyPolicy(self, steps, ladder[place.slot :: place.actors], network)

    def sample(self, xp: Any, outputs: Any, noise: Any) -> Any:
        """The noise is zero where an env does not explore."""
        at_random = (noise > 0) & (outputs > FORBIDDEN)
        return xp.where(at_random, noise, outputs).argmax(1)[:, None]


class _EpsilonGreedyPolicy(NetworkPolicy):
    def __init__(
        self, spec: PolicySpec, steps: int, epsilons: Array, network: BatchNetwork | None
    ) -> None:
        super().__init__(spec, steps, len(epsilons), network)
        self._epsilons = epsilons[:, None]
        self._sample = spec.sample

    def begin_rollout(self, rng: np.random.Generator) -> None:
        explores = rng.random((*self._noise.shape[:2], 1)) < self._epsilons
        rng.random(dtype=np.float32, out=self._noise)
        np.maximum(self._noise, np.finfo(np.float32).tiny, out=self._noise)
        self._noise *= explores

    def _choose(self, outputs: Floats, step: int) -> Array:
        actions: Array = self._sample(np, outputs, self._noise[step])
        return actions
