"""The copy of the policy's network that an actor runs itself, on one CPU thread.

The MLP runs in NumPy, which costs a tenth as much as torch at small batch sizes.
"""

import numpy as np

from rollbench.core.data.spaces import Array, Floats
from rollbench.core.data.weights import Weights
from rollbench.core.models.policy import OBS_CLIP, PolicySpec

# NumPy takes longer to convert a Python number than to clip a small batch.
_LOWEST, _HIGHEST, _ZERO = (np.array(value, np.float32) for value in (-OBS_CLIP, OBS_CLIP, 0))
_MOST_TILED = 2**13  # Above this many numbers, broadcasting costs less than reading a tiled copy.


def _for_rows(values: Array, rows: int) -> Array:
    """Return a vector in the form that NumPy combines fastest with a batch of so many rows.

    Setting up a broadcast takes several times as long as the arithmetic of a small batch, and more
    so in a process that has just woken, whose caches are cold.
    """
    is_small = rows > 1 and rows * len(values) <= _MOST_TILED
    return np.tile(values, (rows, 1)) if is_small else values[None]


class OwnNetwork:
    """A `BatchNetwork` for batches of exactly `rows` rows, whose buffers are allocated once."""

    def __init__(self, spec: PolicySpec, rows: int) -> None:
        self.version = -1
        self._spec = spec
        self.flat = np.zeros(spec.size, np.float32)
        self._arrays = spec.unpack(self.flat)
        self.log_std = self._arrays.log_std
        self._encode, self._clips = spec.spaces.observations.encode, spec.clips
        self._tanh = spec.activation == "tanh"
        self._input = np.zeros((rows, spec.spaces.observations.features), np.float32)
        self._hidden = [np.zeros((rows, n), np.float32) for n in spec.widths[1:-1]]
        self._output = np.zeros((rows, spec.outputs), np.float32)
        self._encoder = None
        if spec.encoder:
            from rollbench.actors.policies.encoder import ActorEncoder

            self._encoder = ActorEncoder(spec)
        self._lay_out()

    def load(self, weights: Weights) -> None:
        self.flat[:] = weights.flat
        self._lay_out()
        if self._encoder is not None:
            self._encoder.load(self._arrays.encoder)
        self.version = weights.version

    def __call__(self, observations: Array, states: Floats | None) -> tuple[Floats, Floats | None]:
        x, output = self._input, self._output
        np.subtract(self._encode(observations), self._shift, x)
        np.multiply(x, self._scale, x)
        if self._clips:
            np.minimum(np.maximum(x, _LOWEST, out=x), _HIGHEST, out=x)
        if self._encoder is not None:
            x = self._encoder(observations, x)
        for weight, bias, hidden in self._hidden_layers:
            np.add(x.dot(weight, hidden), bias, hidden)
            x = np.tanh(hidden, hidden) if self._tanh else np.maximum(hidden, _ZERO, out=hidden)
        next_states = None
        if cell := self._spec.memory:
            (weight, bias), recurrent = self._arrays.layers[-3:-1]
            next_states = cell.step(np, x @ weight + bias, states, *recurrent)
            x = next_states[:, : cell.width]
        weight, bias = self._last_layer
        np.add(x.dot(weight, output), bias, output)
        return output, next_states

    def _lay_out(self) -> None:
        """Prepare the loaded weights for the steps that will use them."""
        arrays, rows = self._arrays, len(self._input)
        self._shift = _for_rows(arrays.full_shift(), rows)
        self._scale = _for_rows(arrays.scale, rows)
        layers = [(weight, _for_rows(bias, rows)) for weight, bias in arrays.layers]
        self._hidden_layers = [(*layers[index], out) for index, out in enumerate(self._hidden)]
        self._last_layer = layers[-1]
