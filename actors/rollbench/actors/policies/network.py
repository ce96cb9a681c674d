"""The base class of the built-in policies, which turn a network's outputs into actions."""

from abc import ABC, abstractmethod
from typing import cast

import numpy as np

from rollbench.actors.policies.actions import env_actions
from rollbench.actors.policies.own_network import OwnNetwork
from rollbench.actors.policies.recurrence import Recurrence
from rollbench.core.data.rollout import STATES, VERSIONS, Bools, Ints
from rollbench.core.data.spaces import FORBIDDEN, Array, Floats
from rollbench.core.data.weights import Weights
from rollbench.core.models.policy import BatchNetwork, PolicySpec, PrefetchingNetwork


class NetworkPolicy(ABC):
    """Runs the network to choose actions, and stores its outputs and actions for one rollout.

    Each step computes only what the next action needs. The noise for a whole rollout is drawn
    beforehand, and extra columns such as log-probabilities are computed afterwards.

    Without a `network`, the policy runs its own copy. A network that is given may change to newer
    weights in the middle of a rollout, so each step then records the version that acted.
    """

    def __init__(
        self, spec: PolicySpec, steps: int, envs: int, network: BatchNetwork | None
    ) -> None:
        self.version = -1
        spaces, counts = spec.spaces, spec.spaces.actions.counts
        self.network = network or OwnNetwork(spec, envs)
        self._versions = None if network is None else np.zeros((steps, envs), np.int32)
        memory = spec.memory
        self._recurrence = Recurrence(memory, steps, envs, spec.seats) if memory else None
        self._masks = spaces.masks if spaces.masked else None
        self._outputs = np.zeros((steps, envs, spec.outputs), np.float32)
        # With zero noise, the policy acts greedily.
        self._noise = np.zeros((steps, envs, spaces.actions.size), np.float32)
        self._actions: Array = (
            np.zeros((steps, envs, len(counts)), np.int64) if counts else np.zeros_like(self._noise)
        )
        self._for_env = env_actions(spaces.actions)

    def load(self, weights: Weights) -> None:
        self.network.load(weights)
        self.version = weights.version

    def begin_rollout(self, rng: np.random.Generator) -> None:
        rng.standard_normal(dtype=np.float32, out=self._noise)

    def act(
        self, observations: Array, episode_starts: Bools, step: int, seats: Ints | None = None
    ) -> Array:
        recurrence, outputs = self._recurrence, self._outputs[step]
        states = recurrence.begin(episode_starts, step, seats) if recurrence else None
        outputs[...], next_states = self.network(observations, states)
        if recurrence and next_states is not None:
            recurrence.advance(next_states)
        if self._versions is not None:
            self._versions[step] = self.network.version
        if self._masks is not None:
            outputs[~self._masks(observations)] = FORBIDDEN
        self._actions[step] = actions = self._choose(outputs, step)
        return self._for_env(actions)

    def prefetch(self, observations: Array, episode_starts: Bools, step: int) -> None:
        """Send the inputs of the next `act` to a network in another process, without waiting."""
        recurrence = self._recurrence
        states = recurrence.begin(episode_starts, step, None) if recurrence else None
        cast(PrefetchingNetwork, self.network).prefetch(observations, states)

    def cancel_prefetch(self) -> None:
        cast(PrefetchingNetwork, self.network).close()

    @property
    def noise(self) -> Floats:
        """The rollout's `[steps, envs, size]` noise, for `PolicySpec.sample` on another device."""
        return self._noise

    @property
    def flat_weights(self) -> Floats:
        return cast(OwnNetwork, self.network).flat

    def record(self, steps: range, outputs: Floats, actions: Array) -> None:
        """Store the outputs and actions of steps that a copy of the network took on a device."""
        rows = slice(steps.start, steps.stop)
        self._outputs[rows], self._actions[rows] = outputs, actions

    def take_back(self, envs: Bools) -> None:
        """Undo the last update of the recurrent state for the envs that took no action."""
        if self._recurrence:
            self._recurrence.take_back(envs)

    def columns(self, steps: int) -> dict[str, Array]:
        columns = {"actions": self._actions[:steps]}
        if self._recurrence:
            columns[STATES] = self._recurrence.states[:steps]
        if self._versions is not None:
            columns[VERSIONS] = self._versions[:steps]
        return columns

    @abstractmethod
    def _choose(self, outputs: Floats, step: int) -> Array:
        """Choose actions from the network's outputs, and return them in their stored form.

        The output of an action that a mask forbids has already been set to a very low value.
        """
