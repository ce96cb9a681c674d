"""From actions as they are stored to actions as the env takes them."""

from collections.abc import Callable

import numpy as np

from rollbench.core.data.spaces import (
    FORBIDDEN,
    Actions,
    Array,
    BoxActions,
    DiscreteActions,
    Floats,
    Spaces,
)
from rollbench.core.models.distributions import Categorical


def env_actions(space: Actions) -> Callable[[Array], Array]:
    """A function that gives a new array."""
    if isinstance(space, BoxActions):
        return _rescaling(space)
    if isinstance(space, DiscreteActions):
        if not space.start:
            return lambda indices: indices.flatten()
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


def _rescaling(space: BoxActions) -> Callable[[Floats], Array]:
    """Maps −1 and 1 to the bounds of each bounded action, and keeps every action in the space."""
    whole = np.dtype(space.dtype).kind != "f"
    low, high = np.array(space.low), np.array(space.high)
    centre, radius = space.centre_and_radius()

    def rescale(actions: Floats) -> Array:
        scaled: Array = np.minimum(np.maximum(actions * radius + centre, low), high)
        if whole:
            scaled = scaled.round()
        return scaled.astype(space.dtype).reshape(len(actions), *space.shape)

    return rescale
