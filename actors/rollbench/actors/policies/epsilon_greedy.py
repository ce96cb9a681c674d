"""DQN's ε-greedy policy: a random allowed action with probability ε, and otherwise the best one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rollbench.actors.policies.network import NetworkPolicy
from rollbench.core.data.spaces import FORBIDDEN, Array, BoxActions, DiscreteActions, Floats, Spaces
from rollbench.core.models.policy import ALONE, EncoderSpec, Place, PolicySpec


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

    def build(self, steps: int, envs: int, place: Place = ALONE) -> NetworkPolicy:
        ladder = self.epsilon ** np.linspace(1, 1 + self.alpha, place.actors * envs)
        # The ε values are assigned to actors round-robin, so that a slow or dead actor does not
        # remove all of the highest or all of the lowest values.
        return _EpsilonGreedyPolicy(self, steps, ladder[place.slot :: place.actors])


class _EpsilonGreedyPolicy(NetworkPolicy):
    def __init__(self, spec: PolicySpec, steps: int, epsilons: Array) -> None:
        super().__init__(spec, steps, len(epsilons))
        self._epsilons = epsilons[:, None]
        self._explores = np.zeros((steps, len(epsilons), 1), bool)

    def begin_rollout(self, rng: np.random.Generator) -> None:
        np.less(rng.random(self._explores.shape), self._epsilons, out=self._explores)
        rng.random(dtype=np.float32, out=self._noise)

    def _choose(self, outputs: Floats, step: int) -> Array:
        at_random = self._explores[step] & (outputs > FORBIDDEN)
        return np.asarray(np.where(at_random, self._noise[step], outputs).argmax(1, keepdims=True))
