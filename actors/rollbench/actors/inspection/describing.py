"""Creates one copy of an env before a run starts, to describe the env or to reject it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from rollbench.actors.envs import autoreset
from rollbench.actors.envs.apis import layers, refuse_running_statistics, tensor_layer, turn_keeper
from rollbench.actors.envs.environment import Environment, Vectorization
from rollbench.actors.envs.game_scores import has_recorder
from rollbench.actors.envs.gym_spaces import describe
from rollbench.actors.envs.mask_methods import has_mask_method
from rollbench.actors.envs.old_numpy import explain_removed_name
from rollbench.actors.envs.packing import mask_in
from rollbench.actors.envs.pettingzoo import is_parallel, shared_spaces
from rollbench.actors.envs.source import EnvSource
from rollbench.actors.envs.surroundings import seed_globals, surroundings
from rollbench.core.errors import BadInput, Misfit, users_traceback
from rollbench.core.user_code.loading import is_installed

VectorizationChoice = Vectorization | Literal["auto"]


def describe_env(
    name: str, kwargs: dict[str, Any], vectorization: VectorizationChoice = "auto"
) -> Environment:
    """Describe the env with this name and these arguments. Raises `BadInput` if it is unusable."""
    return describe_source(EnvSource.resolve(name, kwargs), vectorization)


def describe_source(
    source: EnvSource,
    vectorization: VectorizationChoice,
    mode: str = "auto",
    later_mask: Any = None,
) -> Environment:
    """Create the env once, and return its spaces, its API and its other properties.

    The env is reset once. Only a vector env is stepped, to detect its autoreset mode. `later_mask`
    is an action mask that the env is known to return from `step` but not from `reset`.
    """
    try:
        with surroundings(source):
            seed_globals(np.random.SeedSequence(0))
            return _describe(source, vectorization, mode, later_mask)
    except BadInput:
        raise
    except Misfit as error:
        raise BadInput(f"{source.name} cannot be used: {error}") from error
    except SystemExit as error:
        raise BadInput(f"{source.name} called exit({error.code!r}) during creation") from None
    except Exception as error:
        explain_removed_name(error)
        raise BadInput(f"cannot create {source.name}:\n{users_traceback(error)}") from error


def gym_spaces_of(env: Any) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """Return the observation and action spaces of a single copy, or of a single agent."""
    if isinstance(env, gym.vector.VectorEnv):
        return env.single_observation_space, env.single_action_space
    return shared_spaces(env) if is_parallel(env) else (env.observation_space, env.action_space)


def _describe(
    source: EnvSource, how: VectorizationChoice, mode: str, later_mask: Any
) -> Environment:
    adapter = source.adapter()
    # Wrappers expect a single env, so "auto" avoids the vector env if a single env is available.
    sized = adapter.has_native and (
        how == "native" or (how == "auto" and not (source.wrappers and adapter.has_plain))
    )
    with _closed_quietly(source.make_native(1) if sized else source.make()) as env:
        vector = isinstance(env, gym.vector.VectorEnv)
        if how == "auto":
            how = "native" if vector else "sync"
        if vector and how != "native":
            raise BadInput(f"{source.name} makes a vector env: use --vectorization native")
        if how == "native" and not vector:
            raise BadInput(f"{source.name} has no native vector env; use another --vectorization")
        refuse_running_statistics(env)
        if vector and "torch" in sys.modules and not tensor_layer(env):
            from rollbench.actors.envs.on_torch import TorchEnvs, speaks_tensors

            env = TorchEnvs(env) if speaks_tensors(env) else env
        observations, actions = gym_spaces_of(env)
        describe(observations, actions)  # reject unsupported spaces before a slow reset
        obs, mask = _first_observation(env, vector)
        mask = later_mask if mask is None else mask
        spaces = describe(observations, actions, mask, obs)
        *_, innermost = modules = [type(each).__module__ for each in layers(env)]
        found = Environment(
            source,
            how,
            replace(spaces, mask_method=has_mask_method(env)),
            agents=len(env.possible_agents) if is_parallel(env) else None,
            turn_based=turn_keeper(env) is not None,
            watches_for_masks=bool(spaces.actions.counts) and not spaces.masked,
            has_recorder=has_recorder(env) and not is_parallel(env),
            frames_per_sample=adapter.frames_per_sample(source.kwargs),
            module=innermost,
            files=own_files(modules),
            declared_spaces=describe(observations, actions, mask),
        )
        found = _with_tensors(found, env)
        if not vector:
            return found
        stated = None if mode == "auto" else AutoresetMode[mode.upper()]
        resets, warnings = autoreset.find(env, found.spaces, stated)
        fixed = None if sized or found.library == "jax" else env.num_envs
        if fixed and found.library:
            warnings += (
                f"{source.name} always makes {fixed} envs, so a sweep cannot find the best number. "
                "To let it, give the env a num_envs parameter.",
            )
        elif fixed and fixed > 1:
            warnings += (
                f"{source.name} always makes {fixed} envs, so rollbench cannot time one copy "
                "alone, and a sweep's measurement windows may contain too many resets or too few. "
                "To avoid this, give the env a num_envs parameter.",
            )
        return replace(found, autoreset=resets, fixed_envs=fixed, warnings=warnings)


def _with_tensors(found: Environment, env: Any) -> Environment:
    """Add what is particular to a tensor simulator, and refuse one that is on the wrong device."""
    name, wanted = found.source.name, found.source.device
    if (tensors := tensor_layer(env)) is None:
        if wanted == "cuda":
            raise BadInput(
                f"--env-device is for simulators written in JAX or torch, and {name} returns "
                "NumPy arrays. Choose its device with its own option, in --env-kwargs."
            )
        return found
    if wanted not in ("auto", tensors.device_kind):
        raise BadInput(
            f"--env-device is {wanted}, but {name} runs on {tensors.device_kind}. rollbench moves "
            "an env by passing it a `device` argument, unless --env-kwargs gives one."
        )
    if tensors.players > 1:
        found = replace(found, agents=tensors.players, turn_based=True)
    if env is tensors:  # it passes on no scores that a wrapper inside it records
        found = replace(found, is_bare=True, has_recorder=False)
    return replace(found, library=tensors.library, device=tensors.device_kind)


@contextmanager
def _closed_quietly(env: Any) -> Iterator[Any]:
    """Close the env after the block, ignoring errors. `try_out` reports an error in close()."""
    try:
        yield env
    finally:
        with suppress(Exception, SystemExit):
            env.close()


def own_files(modules: list[str]) -> tuple[str, ...]:
    """Return the source files of those modules that are the user's own, and not installed."""
    files = (vars(module).get("__file__") for name in modules if (module := sys.modules.get(name)))
    paths = {Path(file).resolve() for file in files if isinstance(file, str)}
    return tuple(sorted(str(path) for path in paths if path.is_file() and not is_installed(path)))


def _first_observation(env: Any, vector: bool) -> tuple[Any, Any]:
    """Reset the env, and return its first observation and any action mask in its `info`.

    Both are None if the reset fails.
    """
    obs, mask = None, None
    with suppress(Exception):  # `try_out` resets again, and reports the failure
        obs, info = env.reset(seed=0)
        if is_parallel(env):
            agent = game.agent_selection if (game := turn_keeper(env)) else env.agents[0]
            obs, info = obs[agent], info.get(agent)
        mask = mask_in(info, vector)
    return obs, mask
