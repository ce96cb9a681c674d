"""The interface to which every JAX library's env is adapted."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import numpy as np

from rollbench.core.errors import BadInput

BATCH_AXIS = "envs"
"""The name of the axis over which copies of an env are batched with `jax.vmap`."""


class Transition(NamedTuple):
    """The outcome of one step of one env, before any reset."""

    state: Any
    obs: Any  # in a game, the observation of the player who moves next
    reward: Any  # in a game, an array with each player's reward
    terminated: Any
    truncated: Any


class FunctionalEnv(ABC):
    """One env as pure functions of its state. It neither batches nor resets itself."""

    action_space: gym.Space[Any]
    observation_space: gym.Space[Any] | None = None  # None: derive it from an observation
    players: int = 1  # if there are several, they take turns
    inner: Any  # the library's or the user's own env

    @abstractmethod
    def reset(self, key: jax.Array) -> tuple[Any, Any]:
        """Return the first state and observation of an episode."""

    @abstractmethod
    def step(self, key: jax.Array, state: Any, action: Any) -> Transition: ...

    def mover(self, state: Any) -> Any:
        """Return the number of the player whose turn it is."""
        return 0


def as_dict(tree: Any) -> Any:
    """Flatten a pytree of arrays to a dict with dotted names. A single array is left as it is."""
    leaves = jax.tree_util.tree_leaves_with_path(tree)
    named = {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}
    return named.get("", named)


def space_like(example: Any) -> gym.Space[Any]:
    """Return the widest space that holds arrays of the example's shapes and dtypes."""
    if isinstance(example, dict):
        return gym.spaces.Dict({name: space_like(each) for name, each in example.items()})
    if isinstance(example, tuple | list):
        return gym.spaces.Tuple([space_like(each) for each in example])
    shape, dtype = example.shape, example.dtype
    if dtype.kind == "b":
        return gym.spaces.Box(0, 1, shape, np.int8)
    if dtype.kind in "iu":
        return gym.spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    return gym.spaces.Box(-np.inf, np.inf, shape, np.float32)


def check_id(library: str, name: str, known: Iterable[str]) -> None:
    """Raise `BadInput` unless `name` is one of the library's ids."""
    ids = sorted(known)
    if name not in ids:
        near = get_close_matches(name, ids, n=1)
        advice = f"Did you mean {library}:{near[0]}?" if near else f"It has {', '.join(ids)}."
        raise BadInput(f"{library} has no env named {name!r}. {advice}")
