"""Looks at an environment before anything starts, and refuses what cannot work."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym

from rollbench.actors.envs.gym_spaces import describe
from rollbench.actors.envs.source import EnvSource
from rollbench.core.errors import BadInput
from rollbench.core.spaces import MASK, BoxActions, Spaces

Vectorization = Literal["sync", "async", "native"]


@dataclass(frozen=True)
class Environment:
    """Everything needed to build a batch of envs."""

    source: EnvSource
    vectorization: Vectorization
    spaces: Spaces


@contextmanager
def _jax_off_the_gpu() -> Iterator[None]:
    """Actors see no GPU, so a JAX that the env imports is set to the CPU here too.

    One that the user has set up otherwise at least does not take most of the GPU's memory.
    """
    defaults = {"JAX_PLATFORMS": "cpu", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@_jax_off_the_gpu()
def probe(
    name: str, kwargs: dict[str, Any], vectorization: Vectorization | Literal["auto"] = "auto"
) -> Environment:
    """Build one env and read its spaces. It is never stepped: all steps belong in a ledger.

    One with discrete actions is reset, to see whether its `info` has an action mask.
    """
    try:
        source = EnvSource.resolve(name, kwargs)
        if vectorization == "auto":
            vectorization = "native" if source.adapter().has_native else "sync"
        if vectorization != "native":
            with closing(source.make()) as env:
                spaces = _spaces(env, env.observation_space, env.action_space, batched=False)
        elif source.adapter().has_native:
            with closing(source.make_native(1)) as envs:
                spaces = _spaces(
                    envs, envs.single_observation_space, envs.single_action_space, batched=True
                )
        else:
            raise BadInput(f"{name} has no native vector env; use --vectorization sync or async")
    except BadInput:
        raise
    except SystemExit as error:
        raise BadInput(f"{name} called exit({error.code!r}) while it was being made") from None
    except Exception as error:
        raise BadInput(f"cannot create {name}: {type(error).__name__}: {error}") from error
    return Environment(source, vectorization, spaces)


def _spaces(
    env: Any, observations: gym.Space[Any], actions: gym.Space[Any], batched: bool
) -> Spaces:
    spaces = describe(observations, actions)
    if spaces.masked or isinstance(spaces.actions, BoxActions):
        return spaces
    mask = None
    with suppress(Exception):  # the run reports a reset that fails, with its traceback
        mask = env.reset(seed=0)[1][MASK]
        mask = mask[0] if batched else mask
    return spaces if mask is None else describe(observations, actions, mask)
