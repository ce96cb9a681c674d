"""From actions as they are stored to actions as the env takes them."""

from collections.abc import Callable

import numpy as np

from rollbench.core.distributions import Categorical
from rollbench.core.spaces import (
    FORBIDDEN,
    Actions,
    Array,
    BoxActions,
    DiscreteActions,
    Floats,
    Spaces,
)


def env_actions(space: Actions) -> Callable[[Array], Array]:
    """A function that gives a new array."""
    if isinstance(space, BoxActions):
        return _Rescale(space)
    if isinstance(space, DiscreteActions):
        return lambda indices: indices.reshape(-1) + space.start
    starts = np.array(space.starts)
    return lambda indices: (indices + starts).astype(space.dtype).reshape(-1, *space.shape)


def random_allowed_actions(spaces: Spaces, obs: Array, rng: np.random.Generator) -> Array:
    """For the env, among those that any mask in each observation allows."""
    noise = rng.random((len(obs), spaces.actions.size), np.float32)
    if not spaces.actions.counts:
        return env_actions(spaces.actions)(2 * noise - 1)
    logits = np.where(spaces.masks(obs), 0, FORBIDDEN) if spaces.masked else np.zeros_like(noise)
    return env_actions(spaces.actions)(Categorical(spaces.actions.counts).sample(logits, noise))


class _Rescale:
    """Maps −1 and 1 to the bounds of each bounded action, and keeps every action in the space."""

    def __init__(self, space: BoxActions) -> None:
        self._space = space
        self._whole = np.dtype(space.dtype).kind != "f"
        self._low, self._high = np.array(space.low), np.array(space.high)
        self._centre, self._radius = space.centre_and_radius()

    def __call__(self, actions: Floats) -> Array:
        scaled: Array = np.minimum(
            np.maximum(actions * self._radius + self._centre, self._low), self._high
        )
        if self._whole:
            scaled = scaled.round()
        return scaled.astype(self._space.dtype).reshape(len(actions), *self._space.shape)
