"""Copies the result of an env's `action_masks()` method into `info`, where rollbench reads it.

This is the method that sb3-contrib's MaskablePPO calls. It may be on the env or on any wrapper.
"""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from rollbench.actors.envs.apis import is_vec_env, layers
from rollbench.actors.envs.fitting import reset_values, step_values
from rollbench.actors.envs.gym_spaces import flat_mask
from rollbench.actors.envs.pettingzoo import is_parallel
from rollbench.core.data.spaces import MASK

METHOD = "action_masks"


def with_masks_in_info(env: Any) -> Any:
    """Wrap an env that has an `action_masks()` method so that `info` carries the mask.

    An env without that method is returned unchanged.
    """
    if (read := _find_method(env)) is None:
        return env
    if isinstance(env, gym.vector.VectorEnv):
        return _MaskedBatch(env, read)
    return _MaskedAgents(env, read) if is_parallel(env) else _MaskedEnv(env, read)


def has_mask_method(env: Any) -> bool:
    return isinstance(env, _MaskedEnv | _MaskedBatch | _MaskedAgents)


def _find_method(env: Any) -> Callable[..., Any] | None:
    """Return the outermost `action_masks` method among the env's wrappers, or None.

    The outermost one is the right one, because a wrapper may change the action space.
    """
    for layer in layers(env):
        if callable(method := getattr(layer, METHOD, None)):
            return method  # type: ignore[no-any-return]
        if isinstance(layer, SyncVectorEnv | AsyncVectorEnv):
            present = all(layer.call("has_wrapper_attr", METHOD))
            return (lambda envs=layer: envs.call(METHOD)) if present else None
        # A VecEnv's wrappers pass these two calls on to the copies.
        if is_vec_env(layer) and not hasattr(layer, "venv") and _copies_have_it(layer):
            return lambda envs=layer: envs.env_method(METHOD)
    return None


def _copies_have_it(envs: Any) -> bool:
    if hasattr(envs, "has_attr"):
        with suppress(NotImplementedError):
            return bool(envs.has_attr(METHOD))
    return any(hasattr(layer, METHOD) for layer in layers(envs))


class _MaskedEnv(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Any, read: Callable[[], Any]) -> None:
        super().__init__(env)
        self._read = read

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        obs, info = reset_values(self.env.reset(seed=seed))
        return obs, {MASK: self._read(), **info}

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = step_values(self.env.step(action))
        info = dict(info or {})
        if np.any(truncated):
            # DQN bootstraps from the allowed actions of a truncated episode's last state.
            # MaskablePPO
            # never asks for that mask, so the env may fail to provide it.
            with suppress(Exception):
                info.setdefault(MASK, self._read())
        elif not np.any(terminated):
            info.setdefault(MASK, self._read())
        return obs, reward, terminated, truncated, info


class _MaskedBatch(gym.vector.VectorWrapper):
    def __init__(self, envs: Any, read: Callable[[], Any]) -> None:
        super().__init__(envs)
        self._read = read

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        given = {"seed": seed} if options is None else {"options": options}
        obs, info = reset_values(self.env.reset(**given))
        return obs, self._with_masks(info)

    def step(self, actions: Any) -> Any:
        *values, info = step_values(self.env.step(actions))
        return *values, self._with_masks(info)

    def _with_masks(self, info: Any) -> dict[str, Any]:
        masks = self._read()
        if isinstance(masks, list | tuple):
            masks = np.stack([flat_mask(each) for each in masks])
        return {MASK: masks, **(info if isinstance(info, Mapping) else {})}


class _MaskedAgents:
    """Adds each agent's action mask to the infos of a PettingZoo env.

    The env's method may take an agent, return a dict by agent, or return the next player's mask.
    """

    def __init__(self, env: Any, read: Callable[..., Any]) -> None:
        self.env, self._read = env, read
        self._takes_agent = bool(inspect.signature(read).parameters)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, **seed: int) -> Any:
        obs, infos = reset_values(self.env.reset(**seed))
        return obs, self._with_masks(obs, infos)

    def step(self, actions: Any) -> Any:
        obs, *values, infos = step_values(self.env.step(actions))
        return obs, *values, self._with_masks(obs, infos or {})

    def _with_masks(self, obs: Any, infos: Mapping[Any, Any]) -> dict[Any, Any]:
        agents = [agent for agent in self.env.agents if agent in obs]
        if self._takes_agent or not agents:
            masks = {agent: self._read(agent) for agent in agents}
        elif not isinstance(masks := self._read(), dict):
            masks = dict.fromkeys(agents, masks)
        added = {agent: {MASK: mask, **(infos.get(agent) or {})} for agent, mask in masks.items()}
        return {**infos, **added}
