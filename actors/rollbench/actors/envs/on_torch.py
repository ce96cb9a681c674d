"""Adapts batched simulators that take and return torch tensors.

They come in three forms: a `gym.Env` with `num_envs`, as in Isaac Lab; a Gymnasium vector env, as
in ManiSkill; and rsl_rl's `VecEnv`.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector.utils import batch_space
from torch import Tensor

from rollbench.actors.envs.apis import is_rsl_rl, wrapper_attribute
from rollbench.actors.envs.fitting import reset_values, step_values
from rollbench.actors.envs.packing import final_observations
from rollbench.actors.envs.tensor_envs import TensorEnvs
from rollbench.core.data.spaces import MASK
from rollbench.core.errors import Misfit

_POLICY_GROUPS = ("policy", "actor")


class TensorStep(NamedTuple):
    """The outcome of one step, as tensors that the simulator may overwrite in its next step."""

    obs: Any
    rewards: Any
    terminated: Any
    truncated: Any
    final_obs: Any  # None if the simulator gave none
    info: Mapping[str, Any]


class TorchEnvs(TensorEnvs):
    """Steps a simulator that has Gymnasium's five results, each of them for a whole batch.

    If the observations are groups and one is named `policy` or `actor`, the others are left out.
    They hold privileged information for a critic, which a deployed policy would not have.
    """

    library = "torch"

    def __init__(self, env: Any) -> None:
        self.env = self.adapted_env = env
        self.num_envs = int(wrapper_attribute(env, "num_envs"))
        # An empty tensor turns "cuda" into the numbered device that other tensors report.
        self.device = torch.empty(0, device=wrapper_attribute(env, "device") or "cpu").device
        mode = wrapper_attribute(env, "autoreset_mode")
        mode = mode or (getattr(env, "metadata", None) or {}).get("autoreset_mode")
        self.metadata = {"autoreset_mode": mode} if mode else {}
        observations, self.single_action_space = self._spaces()
        self._groups = _groups_for_policy(observations)
        if isinstance(observations, gym.spaces.Dict):
            observations = gym.spaces.Dict(self._for_policy(observations.spaces))
        self.single_observation_space = observations
        self.observation_space = batch_space(observations, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @property
    def device_kind(self) -> str:
        return self.device.type

    @torch.no_grad()
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        obs, info = self._reset(seed, options and _on(self.device, options))
        obs = self._for_policy(obs)
        self._check_devices({"observation": obs})
        return _to_numpy(obs), _masks(info)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        step = self.step_on_device(_on(self.device, actions))
        final = {} if step.final_obs is None else {"final_obs": _to_numpy(step.final_obs)}
        obs, rewards, terminated, truncated = map(_to_numpy, step[:4])
        return obs, rewards, terminated, truncated, _masks(step.info) | final

    @torch.no_grad()
    def step_on_device(self, actions: Any) -> TensorStep:
        """Step with tensors, without waiting for the device."""
        obs, rewards, terminated, truncated, info = self._step(actions)
        obs, final_obs = map(self._for_policy, (obs, final_observations(info)))
        self._check_devices(
            {
                "observation": obs,
                "batch of rewards": rewards,
                "batch of terminations": terminated,
                "batch of truncations": truncated,
                "final observation": final_obs,
            }
        )
        return TensorStep(obs, rewards, terminated, truncated, final_obs, info or {})

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        names = "single_observation_space", "single_action_space"
        observations, actions = (wrapper_attribute(self.env, name) for name in names)
        if observations is None or actions is None:
            raise Misfit(f"a batched env needs the spaces of one copy, as {' and '.join(names)}")
        return observations, actions

    def _reset(self, seed: int | None, options: Any) -> tuple[Any, Mapping[str, Any]]:
        given = {"options": options} if options else {"seed": seed}
        return reset_values(self.env.reset(**given))

    def _step(self, actions: Any) -> Any:
        return step_values(self.env.step(actions))

    def _for_policy(self, obs: Any) -> Any:
        if self._groups is None or not isinstance(obs, Mapping):
            return obs
        return {name: obs[name] for name in self._groups if name in obs.keys()}  # noqa: SIM118

    def _check_devices(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if isinstance(value, Mapping):
                self._check_devices({f"{name}'s {key}": each for key, each in value.items()})
            elif isinstance(value, Tensor) and value.device != self.device:
                raise Misfit(
                    f"the {name} is a tensor on {value.device}, but the env's `device` is "
                    f"{self.device}. Create every tensor that the env returns on its device."
                )


class RslRlEnvs(TorchEnvs):
    """Steps rsl_rl's `VecEnv`, which declares no spaces.

    Its one `done` flag covers terminations and time limits. `extras["time_outs"]` tells them apart.
    """

    def _spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        actions = gym.spaces.Box(-np.inf, np.inf, (self.env.num_actions,), np.float32)
        return _space_like(self._observations()), actions

    def _reset(self, seed: int | None, options: Any) -> tuple[Any, Mapping[str, Any]]:
        if hasattr(self.env, "reset"):  # the API does not require it
            self.env.reset()
        return self._observations(), {}

    def _step(self, actions: Any) -> Any:
        obs, *_, rewards, dones, extras = self.env.step(actions)
        dones = dones != 0
        truncated = dones & (extras.get("time_outs", 0) != 0)
        return obs, rewards, dones & ~truncated, truncated, extras

    def _observations(self) -> Any:
        obs = self.env.get_observations()
        return obs[0] if isinstance(obs, tuple) else obs  # rsl_rl 2 returns the extras too


def adapted(env: Any) -> TorchEnvs:
    return RslRlEnvs(env) if is_rsl_rl(env) else TorchEnvs(env)


def speaks_tensors(envs: gym.vector.VectorEnv[Any, Any, Any]) -> bool:
    """Return whether a Gymnasium vector env both returns tensors and accepts them as actions.

    One that returns tensors for NumPy actions is stepped like any other vector env.
    """
    if wrapper_attribute(envs, "device") is None:
        return False
    try:
        envs.reset(seed=0)
        tensors = TorchEnvs(envs)
        with torch.no_grad():
            rewards = envs.step(_on(tensors.device, tensors.action_space.sample()))[1]
    except Exception:  # if the fault is not in the actions, the first look meets it again
        return False
    return isinstance(rewards, Tensor)


def _groups_for_policy(space: gym.Space[Any]) -> list[str] | None:
    """Return the names of the observation's groups that the policy sees, or None for all."""
    names = list(space.spaces) if isinstance(space, gym.spaces.Dict) else []
    group = next((name for name in _POLICY_GROUPS if name in names), None)
    return [name for name in names if name in (group, MASK)] if group else None


def _space_like(obs: Any) -> gym.Space[Any]:
    if isinstance(obs, Mapping):
        return gym.spaces.Dict({name: _space_like(each) for name, each in obs.items()})
    if obs.dtype == torch.uint8:
        return gym.spaces.Box(0, 255, tuple(obs.shape[1:]), np.uint8)
    return gym.spaces.Box(-np.inf, np.inf, tuple(obs.shape[1:]), np.float32)


def _masks(info: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _to_numpy(info[name]) for name in (MASK, f"_{MASK}") if name in info}


def _on(device: torch.device, arrays: Any) -> Any:
    return _mapped(lambda array: torch.as_tensor(array, device=device), arrays)


def _to_numpy(tensors: Any) -> Any:
    """Copy tensors to NumPy. Tensors on the CPU are copied too, since simulators reuse them."""
    return _mapped(lambda t: t.to("cpu", copy=True).numpy() if torch.is_tensor(t) else t, tensors)


def _mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, Mapping):
        return {name: _mapped(function, each) for name, each in nest.items()}
    if isinstance(nest, tuple):
        return tuple(_mapped(function, each) for each in nest)
    return function(nest)
