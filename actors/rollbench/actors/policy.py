"""The policy as actors run it. The MLP is NumPy: a tenth of torch's cost at small batches."""

import math

import numpy as np

from rollbench.actors.choices import Choices
from rollbench.core.spaces import Array, BoxActions, DiscreteActions, Floats, MultiDiscreteActions
from rollbench.core.weights import LOG_STD_MAX, LOG_STD_MIN, OBS_CLIP, PolicySpec, Weights


class Policy:
    """Acts on `envs` observations at a time, and remembers a rollout's worth of what it did.

    Only what the next action needs happens per step. Noise is drawn for the whole rollout
    before it, and log probabilities are worked out for all of it afterwards.
    """

    def __init__(self, spec: PolicySpec, steps: int, envs: int) -> None:
        self.version = -1
        self._spec = spec
        self._head = spec.head
        self._flat = np.zeros(spec.size, np.float32)
        self._arrays = spec.unpack(self._flat)
        self._encode = spec.spaces.observations.encode
        self._input = np.zeros((envs, spec.spaces.observations.features), np.float32)
        self._hidden = [np.zeros((envs, n), np.float32) for n in spec.widths[1:-1]]
        self._encoder = None
        if spec.encoder:
            from rollbench.actors.encoder import Encoder

            self._encoder = Encoder(spec)
        self._outputs = np.zeros((steps, envs, spec.widths[-1]), np.float32)
        space = spec.spaces.actions
        self._noise = np.zeros((steps, envs, space.size), np.float32)  # zeros act greedily
        each = (len(space.counts),) if isinstance(space, MultiDiscreteActions) else ()
        self.actions: Array = (
            np.zeros_like(self._noise)
            if isinstance(space, BoxActions)
            else np.zeros((steps, envs, *each), np.int64)
        )
        self._choices = Choices(spec.spaces, spec.choices) if spec.choices else None
        self._rescale = _Rescale(space) if isinstance(space, BoxActions) else None
        self._start = space.start if isinstance(space, DiscreteActions) else 0

    def load(self, weights: Weights) -> None:
        self._flat[:] = weights.flat
        if self._encoder is not None:
            self._encoder.load(self._arrays.encoder)
        self.version = weights.version

    def draw_noise(self, rng: np.random.Generator) -> None:
        """Call before each rollout. A policy that never does acts deterministically."""
        if self._head == "categorical":
            self._noise[:] = rng.gumbel(size=self._noise.shape)
        else:
            rng.standard_normal(dtype=np.float32, out=self._noise)
            if self._head == "gaussian":
                self._noise *= np.exp(self._arrays.log_std)

    def act(self, obs: Array, step: int) -> Array:
        """Fill `actions[step]`, and return a new array of them in the env's own units."""
        output, noise = self._outputs[step], self._noise[step]
        action: Array = self.actions[step]
        self._forward(obs, output)
        if self._rescale is None:
            if self._choices is not None:
                return self._choices.draw(obs, output, noise, action)
            (output + noise).argmax(axis=1, out=action)
            return action + self._start
        if self._head == "gaussian":
            np.add(output, noise, out=action)
        else:
            size = action.shape[1]
            log_std = np.minimum(np.maximum(output[:, size:], LOG_STD_MIN), LOG_STD_MAX)
            np.tanh(output[:, :size] + np.exp(log_std) * noise, out=action)
        return self._rescale(action)

    def log_probs(self, steps: int) -> Floats:
        """Of the first `steps` steps' actions, `[steps, envs]`."""
        outputs = self._outputs[:steps]
        result: Floats = np.zeros(outputs.shape[:2], np.float32)
        if self._choices is not None:
            result[:] = self._choices.log_probs(outputs, self.actions[:steps])
        elif self._head == "categorical":
            # Actions first: NumPy reduces over a short last axis very slowly.
            logits = np.moveaxis(outputs, -1, 0).copy()
            logits -= logits.max(axis=0)
            chosen = np.take_along_axis(logits, self.actions[None, :steps], axis=0)[0]
            result[:] = chosen - np.log(np.exp(logits).sum(axis=0))
        elif self._head == "gaussian":
            log_std = self._arrays.log_std
            constant = log_std.sum() + len(log_std) * math.log(2 * math.pi) / 2
            result[:] = np.square(self._noise[:steps]) @ (-0.5 * np.exp(-2 * log_std)) - constant
        return result

    def _forward(self, obs: Array, output: Floats) -> None:
        arrays, x, ppo = self._arrays, self._input, self._spec.algo == "ppo"
        np.subtract(self._encode(obs), arrays.shift, out=x)
        x *= arrays.scale
        if ppo:
            np.minimum(np.maximum(x, -OBS_CLIP, out=x), OBS_CLIP, out=x)
        if self._encoder is not None:
            x = self._encoder(obs, x)
        for (weight, bias), hidden in zip(arrays.layers, self._hidden, strict=False):
            np.dot(x, weight, out=hidden)
            hidden += bias
            x = np.tanh(hidden, out=hidden) if ppo else np.maximum(hidden, 0, out=hidden)
        weight, bias = arrays.layers[-1]
        np.dot(x, weight, out=output)
        output += bias


class _Rescale:
    """Maps −1 and 1 to the bounds of each bounded action, and keeps every action in the space."""

    def __init__(self, space: BoxActions) -> None:
        self._space = space
        self._whole = np.dtype(space.dtype).kind != "f"
        self._low, self._high = np.array(space.low), np.array(space.high)
        bounded = np.isfinite(self._low) & np.isfinite(self._high)
        low, high = np.where(bounded, self._low, -1), np.where(bounded, self._high, 1)
        self._centre, self._radius = (high + low) / 2, (high - low) / 2

    def __call__(self, actions: Floats) -> Array:
        scaled: Array = np.minimum(
            np.maximum(actions * self._radius + self._centre, self._low), self._high
        )
        if self._whole:
            scaled = scaled.round()
        return scaled.astype(self._space.dtype).reshape(len(actions), *self._space.shape)
