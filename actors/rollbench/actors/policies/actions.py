"""Converts actions from the form that rollouts store to the form that the env expects."""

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
    """Return a function that converts a batch of stored actions to a new array for the env."""
    if isinstance(space, BoxActions):
        return _rescaling(space)
    if isinstance(space, DiscreteActions):
        if not space.start:
            return lambda indices: indices.flatten()
        return lambda indices: indices.reshape(-1) + space.start
    starts = np.array(space.starts)
    return lambda indices: (indices + starts).astype(space.dtype).reshape(-1, *space.shape)


def random_allowed_actions(spaces: Spaces, obs: Array, rng: np.random.Generator) -> Array:
    """Return a uniformly random env action for each observation, obeying any action mask."""
    noise = rng.random((len(obs), spaces.actions.size), np.float32)
    if not spaces.actions.counts:
        return env_actions(spaces.actions)(2 * noise - 1)
    logits = np.where(spaces.masks(obs), 0, FORBIDDEN) if spaces.masked else np.zeros_like(noise)
    return env_actions(spaces.actions)(Categorical(spaces.actions.counts).sample(logits, noise))


def _rescaling(space: BoxActions) -> Callable[[Floats], Array]:
    """Return a function that maps actions from [−1, 1] to the Box's bounds, and clips them."""
    whole = np.dtype(space.dtype).kind != "f"
    low, high = np.array([space.low]), np.array([space.high])
    centre, radius = (each[None] for each in space.centre_and_radius())
    if not whole and (centre == 0).all() and (radius == 1).all():
        # Nothing needs scaling, and rounding the bounds first gives the same actions.
        low, high = low.astype(space.dtype), high.astype(space.dtype)
        return lambda actions: _clipped(actions, low, high, space)

    def rescale(actions: Floats) -> Array:
        scaled = actions * radius + centre
        return _clipped(scaled.round() if whole else scaled, low, high, space)

    return rescale


def _clipped(actions: Array, low: Array, high: Array, space: BoxActions) -> Array:
    clipped: Array = np.minimum(np.maximum(actions, low), high)
    return clipped.astype(space.dtype, copy=False).reshape(len(actions), *space.shape)
