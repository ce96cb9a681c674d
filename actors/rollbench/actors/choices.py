"""Draws actions that are several choices at once, or that a mask restricts."""

import numpy as np

from rollbench.core.spaces import (
    FORBIDDEN,
    Array,
    Floats,
    MultiDiscreteActions,
    PackedObservations,
    Spaces,
    choice_table,
)


class Choices:
    def __init__(self, spaces: Spaces, counts: tuple[int, ...]) -> None:
        observations, actions = spaces.observations, spaces.actions
        self._masks = None
        if isinstance(observations, PackedObservations) and spaces.masked:
            self._masks = observations.masks
        self._places, self._real = choice_table(counts)
        self._starts: Array | int = getattr(actions, "start", 0)
        self._shape: tuple[int, ...] = ()
        self._dtype = "int64"
        if isinstance(actions, MultiDiscreteActions):
            self._starts = np.array(actions.starts)
            self._shape, self._dtype = actions.shape, actions.dtype

    def draw(self, obs: Array, logits: Floats, noise: Floats, out: Array) -> Array:
        """Mask `logits` in place, fill `out` with indices, and return the env's own actions."""
        if self._masks is not None:
            logits[~self._masks(obs)] = FORBIDDEN
        indices = np.where(self._real, (logits + noise)[:, self._places], -np.inf).argmax(axis=2)
        out[:] = indices.reshape(out.shape)
        actions: Array = (indices + self._starts).astype(self._dtype)
        return actions.reshape(len(obs), *self._shape)

    def log_probs(self, logits: Floats, indices: Array) -> Floats:
        """`[steps, envs]`, from the logits as `draw` left them."""
        table = np.where(self._real, logits[..., self._places], np.float32(FORBIDDEN))
        table -= table.max(axis=-1, keepdims=True)
        chosen = np.take_along_axis(table, indices.reshape(*table.shape[:-1], 1), axis=-1)[..., 0]
        result: Floats = (chosen - np.log(np.exp(table).sum(axis=-1))).sum(axis=-1)
        return result
