"""The base class of the built-in policies.

The MLP runs in NumPy, which costs a tenth as much as torch at small batch sizes.
"""

from abc import ABC, abstractmethod

import numpy as np

from rollbench.actors.policies.actions import env_actions
from rollbench.actors.policies.recurrence import Recurrence
from rollbench.core.data.rollout import STATES, Bools, Ints
from rollbench.core.data.spaces import FORBIDDEN, Array, Floats
from rollbench.core.data.weights import Weights
from rollbench.core.models.policy import OBS_CLIP, PolicySpec

# NumPy takes longer to convert a Python number than to clip a small batch.
_LOWEST, _HIGHEST = np.array(-OBS_CLIP, np.float32), np.array(OBS_CLIP, np.float32)


class NetworkPolicy(ABC):
    """Runs the network to choose actions, and stores its outputs and actions for one rollout.

    Each step computes only what the next action needs. The noise for a whole rollout is drawn
    beforehand, and extra columns such as log-probabilities are computed afterwards.
    """

    def __init__(self, spec: PolicySpec, steps: int, envs: int) -> None:
        self.version = -1
        spaces, counts = spec.spaces, spec.spaces.actions.counts
        self._spec = spec
        self._flat = np.zeros(spec.size, np.float32)
        self._arrays = spec.unpack(self._flat)
        self._shift, self._clips = self._arrays.full_shift(), spec.clips
        self._input = np.zeros((envs, spaces.observations.features), np.float32)
        self._hidden = [np.zeros((envs, n), np.float32) for n in spec.widths[1:-1]]
        self._encoder = None
        if spec.encoder:
            from rollbench.actors.policies.encoder import ActorEncoder

            self._encoder = ActorEncoder(spec)
        memory, layers = spec.memory, self._arrays.layers[-3:-1]
        self._recurrence = Recurrence(memory, layers, steps, envs, spec.seats) if memory else None
        self._masks = spaces.masks if spaces.masked else None
        self._outputs = np.zeros((steps, envs, spec.outputs), np.float32)
        # With zero noise, the policy acts greedily.
        self._noise = np.zeros((steps, envs, spaces.actions.size), np.float32)
        self._actions: Array = (
            np.zeros((steps, envs, len(counts)), np.int64) if counts else np.zeros_like(self._noise)
        )
        self._for_env = env_actions(spaces.actions)

    def load(self, weights: Weights) -> None:
        self._flat[:] = weights.flat
        self._shift = self._arrays.full_shift()
        if self._encoder is not None:
            self._encoder.load(self._arrays.encoder)
        self.version = weights.version

    def begin_rollout(self, rng: np.random.Generator) -> None:
        rng.standard_normal(dtype=np.float32, out=self._noise)

    def act(
        self, observations: Array, episode_starts: Bools, step: int, seats: Ints | None = None
    ) -> Array:
        outputs = self._outputs[step]
        if self._recurrence:
            self._recurrence.begin(episode_starts, step, seats)
        self.forward(observations, outputs)
        if self._masks is not None:
            outputs[~self._masks(observations)] = FORBIDDEN
        self._actions[step] = actions = self._choose(outputs, step)
        return self._for_env(actions)

    def take_back(self, envs: Bools) -> None:
        """Undo the last update of the recurrent state for the envs that took no action."""
        if self._recurrence:
            self._recurrence.take_back(envs)

    def columns(self, steps: int) -> dict[str, Array]:
        states = {STATES: self._recurrence.states[:steps]} if self._recurrence else {}
        return {"actions": self._actions[:steps], **states}

    def forward(self, obs: Array, output: Floats) -> None:
        spec, arrays, x = self._spec, self._arrays, self._input
        np.subtract(spec.spaces.observations.encode(obs), self._shift, out=x)
        x *= arrays.scale
        if self._clips:
            np.minimum(np.maximum(x, _LOWEST, out=x), _HIGHEST, out=x)
        if self._encoder is not None:
            x = self._encoder(obs, x)
        tanh = spec.activation == "tanh"
        for (weight, bias), hidden in zip(arrays.layers, self._hidden, strict=False):
            np.dot(x, weight, out=hidden)
            hidden += bias
            x = np.tanh(hidden, out=hidden) if tanh else np.maximum(hidden, 0, out=hidden)
        if self._recurrence:
            x = self._recurrence(x)
        weight, bias = arrays.layers[-1]
        np.dot(x, weight, out=output)
        output += bias

    @abstractmethod
    def _choose(self, outputs: Floats, step: int) -> Array:
        """Choose actions from the network's outputs, and return them in their stored form.

        The output of an action that a mask forbids has already been set to a very low value.
        """
