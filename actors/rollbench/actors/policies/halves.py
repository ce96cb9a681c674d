"""Splits an actor's policy in two, so that half of its envs can step while the other is served."""

import numpy as np

from rollbench.actors.policies.network import NetworkPolicy
from rollbench.core.data.rollout import Bools, Ints
from rollbench.core.data.spaces import Array
from rollbench.core.data.weights import Weights


class HalvedPolicy:
    """A `Policy` made of one policy for each half of the envs. The env driver overlaps the two."""

    def __init__(self, first: NetworkPolicy, second: NetworkPolicy, envs: int) -> None:
        self.version = -1
        self.halves = [(slice(0, envs // 2), first), (slice(envs // 2, envs), second)]

    def load(self, weights: Weights) -> None:
        for _, policy in self.halves:
            policy.load(weights)
        self.version = weights.version

    def begin_rollout(self, rng: np.random.Generator) -> None:
        for _, policy in self.halves:
            policy.begin_rollout(rng)

    def act(
        self, observations: Array, episode_starts: Bools, step: int, seats: Ints | None = None
    ) -> Array:
        return np.concatenate(
            [
                policy.act(observations[envs], episode_starts[envs], step)
                for envs, policy in self.halves
            ]
        )

    def take_back(self, envs: Bools) -> None:
        for half, policy in self.halves:
            policy.take_back(envs[half])

    def columns(self, steps: int) -> dict[str, Array]:
        first, second = (policy.columns(steps) for _, policy in self.halves)
        return {name: np.concatenate([first[name], second[name]], axis=1) for name in first}
