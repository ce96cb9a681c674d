"""Detects which API an env uses, and converts the env to one of three supported APIs."""

import sys
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from rollbench.actors.envs.old_gym import AnyGym
from rollbench.actors.envs.pettingzoo import is_parallel
from rollbench.actors.envs.sb3 import FromVecEnv
from rollbench.actors.envs.tensor_envs import TensorEnvs
from rollbench.actors.envs.turn_based import PETTINGZOOS_CONVERTER, TurnBased
from rollbench.core.errors import BadInput

_INNER = ("env", "venv", "aec_env", "adapted_env")
_NORMALIZING = {"NormalizeObservation", "NormalizeReward", "VecNormalize"}


def adopt(made: Any, name: str) -> Any:
    """Convert an env to a Gymnasium env, a Gymnasium vector env or a PettingZoo parallel env.

    Raises `BadInput` if the object is not an env. `name` identifies the env in that message.
    """
    if type(made).__name__ == PETTINGZOOS_CONVERTER:
        made = made.aec_env
    if isinstance(made, gym.vector.VectorEnv | AnyGym) or is_parallel(made):
        return made
    if is_vec_env(made):
        return FromVecEnv(made)
    if is_torch_batch(made):
        from rollbench.actors.envs.on_torch import adapted  # imports torch

        return adapted(made)
    if hasattr(made, "agent_iter"):
        return TurnBased(made)
    if hasattr(made, "get_observations") and not hasattr(made, "observation_space"):
        raise BadInput(
            f"{name} looks like rsl_rl's VecEnv, which also needs the attributes `num_envs` and "
            "`num_actions`, and must return torch tensors."
        )
    needed = ("reset", "step", "observation_space", "action_space")
    if lacking := [each for each in needed if getattr(made, each, None) is None]:
        raise BadInput(
            f"{name} gave a {type(made).__name__}, not a gymnasium.Env: the object has no "
            f"`{lacking[0]}` attribute. Name a class or function that returns an env."
        )
    if hasattr(made, "single_observation_space"):
        raise BadInput(
            f"{name} returned a vector env of the old `gym` package, which is not supported. "
            "Name a function that returns a single env instead."
        )
    return AnyGym(made)


def is_vec_env(env: object) -> bool:
    """Return whether the env is a Stable-Baselines3 `VecEnv`."""
    return hasattr(env, "step_wait") and hasattr(env, "env_method")


def is_rsl_rl(env: object) -> bool:
    """Return whether the env has the API of rsl_rl's `VecEnv`."""
    return all(hasattr(env, name) for name in ("get_observations", "num_actions", "num_envs"))


def is_torch_batch(env: Any) -> bool:
    """Return whether the env is a batch of torch envs that is not a Gymnasium vector env."""
    if "torch" not in sys.modules or isinstance(env, gym.vector.VectorEnv) or is_vec_env(env):
        return False
    if is_rsl_rl(env):
        return True
    if not (isinstance(env, gym.Env) and wrapper_attribute(env, "num_envs")):
        return False
    # A wrapper may have made an ordinary env from a batch of one.
    single = wrapper_attribute(env, "single_action_space")
    return single is not None and getattr(env, "action_space", None) != single


def tensor_layer(env: Any) -> TensorEnvs | None:
    """Return the JAX or torch batch that the env is or wraps, or None."""
    return next((layer for layer in layers(env) if isinstance(layer, TensorEnvs)), None)


def wrapper_attribute(env: Any, name: str) -> Any:
    """Return an attribute of the outermost layer of the env that has it, or None."""
    found = (getattr(layer, name, None) for layer in layers(env))
    return next((value for value in found if value is not None), None)


def turn_keeper(env: Any) -> Any:
    """Return the PettingZoo AEC env that tracks whose turn it is in a turn-based game.

    Returns None if the env is not turn-based.
    """
    for layer in layers(env):
        if isinstance(layer, TurnBased) or type(layer).__name__ == PETTINGZOOS_CONVERTER:
            return layer.aec_env
    return None


def layers(env: Any) -> Iterator[Any]:
    """Yield the env and each env that it wraps, outermost first.

    Inside a vector env, only the first copy is followed.
    """
    seen = set()
    while env is not None and id(env) not in seen:
        seen.add(id(env))
        yield env
        inner = [own_attribute(env, name) for name in _INNER]
        inner += copies[:1] if isinstance(copies := own_attribute(env, "envs"), list) else []
        env = next((each for each in inner if hasattr(each, "step")), None)


def own_attribute(layer: object, name: str) -> Any:
    """Return an attribute of this wrapper itself, or None, ignoring the envs that it wraps.

    `getattr` would not do, because a wrapper's `__getattr__` forwards to the inner env. `vars`
    would make Python give the object a real dict, which slows its `step` by a tenth.
    """
    try:
        return object.__getattribute__(layer, name)
    except AttributeError:
        return None


def refuse_running_statistics(env: object) -> None:
    """Raise `BadInput` if a wrapper normalises observations or rewards by running statistics."""
    for layer in layers(env):
        names = _NORMALIZING & {each.__name__ for each in type(layer).__mro__}
        learning = getattr(layer, "update_running_mean", getattr(layer, "training", True))
        if names and learning:
            raise BadInput(
                f"the env is wrapped in {names.pop()}, which keeps separate running "
                "statistics in each copy, so the copies and the saved policy would each see "
                "differently scaled values. Remove the wrapper: rollbench normalises observations "
                "by itself (--normalize). For a fixed scale, use RescaleObservation or "
                "TransformReward."
            )
