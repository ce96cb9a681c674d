"""Looks at an environment before anything starts, and refuses what cannot work."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym

from rollbench.actors.source import EnvSource
from rollbench.core.errors import BadInput
from rollbench.core.spaces import BoxActions, DiscreteActions, Observations, Spaces

Vectorization = Literal["sync", "async", "native"]


@dataclass(frozen=True)
class Environment:
    """Everything needed to build a batch of envs."""

    source: EnvSource
    vectorization: Vectorization
    spaces: Spaces


def probe(
    name: str, kwargs: dict[str, Any], vectorization: Vectorization | Literal["auto"] = "auto"
) -> Environment:
    """Build one env and read its spaces. It is never stepped: all steps belong in a ledger."""
    try:
        source = EnvSource.resolve(name, kwargs)
        if vectorization == "auto":
            vectorization = "native" if source.has_native else "sync"
        if vectorization != "native":
            with closing(source.make()) as env:
                observations, actions = env.observation_space, env.action_space
        elif source.has_native:
            with closing(source.make_native(1)) as envs:
                observations, actions = envs.single_observation_space, envs.single_action_space
        else:
            raise BadInput(f"{name} has no native vector env; use --vectorization sync or async")
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"cannot create {name}: {type(error).__name__}: {error}") from error
    return Environment(
        source, vectorization, Spaces(_observations(observations), _actions(actions))
    )


def _observations(space: gym.Space[Any]) -> Observations:
    if isinstance(space, gym.spaces.Box):
        return Observations(space.shape, str(space.dtype))
    if isinstance(space, gym.spaces.Discrete):
        return Observations((), "int64", int(space.n), int(space.start))
    raise BadInput(
        f"{type(space).__name__} observations are not supported, only Box and Discrete. "
        "gymnasium.wrappers.FlattenObservation turns most spaces into a Box."
    )


def _actions(space: gym.Space[Any]) -> DiscreteActions | BoxActions:
    if isinstance(space, gym.spaces.Discrete):
        return DiscreteActions(int(space.n), int(space.start))
    if isinstance(space, gym.spaces.Box):
        low, high = (tuple(map(float, bound.flat)) for bound in (space.low, space.high))
        return BoxActions(space.shape, low, high, str(space.dtype))
    raise BadInput(f"{type(space).__name__} actions are not supported, only Box and Discrete")
