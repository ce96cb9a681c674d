"""Tells by which API an env is stepped, and leaves three: plain, vector and several agents."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from rollbench.actors.envs.old_gym import AnyGym
from rollbench.actors.envs.pettingzoo import is_parallel
from rollbench.actors.envs.sb3 import FromVecEnv
from rollbench.actors.envs.turn_based import PETTINGZOOS_CONVERTER, TurnBased
from rollbench.core.errors import BadInput

_INNER = ("env", "venv", "aec_env")
_NORMALIZING = {"NormalizeObservation", "NormalizeReward", "VecNormalize"}


def adopt(made: Any, name: str) -> Any:
    """A Gymnasium env, a Gymnasium vector env, or an env with PettingZoo's parallel API."""
    if type(made).__name__ == PETTINGZOOS_CONVERTER:
        made = made.aec_env
    if isinstance(made, gym.vector.VectorEnv | AnyGym) or is_parallel(made):
        return made
    if is_vec_env(made):
        return FromVecEnv(made)
    if hasattr(made, "agent_iter"):
        return TurnBased(made)
    needed = ("reset", "step", "observation_space", "action_space")
    if lacking := [each for each in needed if getattr(made, each, None) is None]:
        raise BadInput(
            f"{name} gave a {type(made).__name__}, not a gymnasium.Env: it has no {lacking[0]}"
        )
    if hasattr(made, "single_observation_space"):
        raise BadInput(f"{name} gave a vector env of the old Gym: name one of its envs instead")
    return AnyGym(made)


def is_vec_env(env: object) -> bool:
    return hasattr(env, "step_wait") and hasattr(env, "env_method")


def turn_keeper(env: Any) -> Any:
    """The AEC env whose `agent_selection` says who moves next, or None if all act at once."""
    for layer in layers(env):
        if isinstance(layer, TurnBased) or type(layer).__name__ == PETTINGZOOS_CONVERTER:
            return layer.aec_env
    return None


def layers(env: Any) -> Iterator[Any]:
    """The env and all that it wraps, outermost first. Of a vector env's copies, the first."""
    seen = set()
    while env is not None and id(env) not in seen:
        seen.add(id(env))
        yield env
        inner = [own_attribute(env, name) for name in _INNER]
        inner += copies[:1] if isinstance(copies := own_attribute(env, "envs"), list) else []
        env = next((each for each in inner if hasattr(each, "step")), None)


def own_attribute(layer: object, name: str) -> Any:
    """None unless this layer has it. A wrapper's `__getattr__` would pass the name on.

    `vars` would do too, but Python then gives the object a dict, and its step takes a tenth longer.
    """
    try:
        return object.__getattribute__(layer, name)
    except AttributeError:
        return None


def refuse_running_statistics(env: object) -> None:
    for layer in layers(env):
        names = _NORMALIZING & {each.__name__ for each in type(layer).__mro__}
        learning = getattr(layer, "update_running_mean", getattr(layer, "training", True))
        if names and learning:
            raise BadInput(
                f"the env is wrapped in {names.pop()}, which keeps statistics of its own in each "
                "copy, so the copies and the saved policy would each see other numbers. Remove "
                "it: rollbench normalises observations by itself (--normalize). For a fixed "
                "scale, use RescaleObservation or TransformReward."
            )
