"""The copy of the policy's network that an actor runs itself, on one CPU thread.

The MLP runs in NumPy, which costs a tenth as much as torch at small batch sizes.
"""

import numpy as np

from rollbench.core.data.spaces import Array, Floats
from rollbench.core.data.weights import Weights
from rollbench.core.models.policy import OBS_CLIP, PolicySpec

# NumPy takes longer to convert a Python number than to clip a small batch.
_LOWEST, _HIGHEST = np.array(-OBS_CLIP, np.float32), np.array(OBS_CLIP, np.float32)


class OwnNetwork:
    """A `BatchNetwork` for batches of exactly `rows` rows, whose buffers are allocated once."""

    def __init__(self, spec: PolicySpec, rows: int) -> None:
        self.version = -1
        self._spec = spec
        self.flat = np.zeros(spec.size, np.float32)
        self._arrays = spec.unpack(self.flat)
        self.log_std = self._arrays.log_std
        self._shift, self._clips = self._arrays.full_shift(), spec.clips
        self._input = np.zeros((rows, spec.spaces.observations.features), np.float32)
        self._hidden = [np.zeros((rows, n), np.float32) for n in spec.widths[1:-1]]
        self._output = np.zeros((rows, spec.outputs), np.float32)
        self._encoder = None
        if spec.encoder:
            from rollbench.actors.policies.encoder import ActorEncoder

            self._encoder = ActorEncoder(spec)

    def load(self, weights: Weights) -> None:
        self.flat[:] = weights.flat
        self._shift = self._arrays.full_shift()
        if self._encoder is not None:
            self._encoder.load(self._arrays.encoder)
        self.version = weights.version

    def __call__(self, observations: Array, states: Floats | None) -> tuple[Floats, Floats | None]:
        spec, arrays, x, output = self._spec, self._arrays, self._input, self._output
        np.subtract(spec.spaces.observations.encode(observations), self._shift, out=x)
        x *= arrays.scale
        if self._clips:
            np.minimum(np.maximum(x, _LOWEST, out=x), _HIGHEST, out=x)
        if self._encoder is not None:
            x = self._encoder(observations, x)
        tanh = spec.activation == "tanh"
        for (weight, bias), hidden in zip(arrays.layers, self._hidden, strict=False):
            np.dot(x, weight, out=hidden)
            hidden += bias
            x = np.tanh(hidden, out=hidden) if tanh else np.maximum(hidden, 0, out=hidden)
        next_states = None
        if cell := spec.memory:
            weight, bias = arrays.layers[-3]
            next_states = cell.step(np, x @ weight + bias, states, *arrays.layers[-2])
            x = next_states[:, : cell.width]
        weight, bias = arrays.layers[-1]
        np.dot(x, weight, out=output)
        output += bias
        return output, next_states
