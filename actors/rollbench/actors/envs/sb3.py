"""Adapts a Stable-Baselines3 `VecEnv` to Gymnasium's vector API."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from rollbench.actors.envs.old_gym import converted
from rollbench.core.data.spaces import MASK


class FromVecEnv(gym.vector.VectorEnv):
    def __init__(self, envs: Any) -> None:
        self.venv = envs
        self.num_envs = envs.num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = converted(envs.observation_space)
        self.single_action_space = converted(envs.action_space)
        batched = gym.vector.utils.batch_space
        self.observation_space = batched(self.single_observation_space, self.num_envs)
        self.action_space = batched(self.single_action_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        if seed is not None:
            self.venv.seed(seed)
        return self.venv.reset(), _masks(self._reset_infos())

    def step(self, actions: Any) -> Any:
        if isinstance(actions, dict | tuple):  # a VecEnv takes a list of per-env actions
            actions = list(gym.vector.utils.iterate(self.action_space, actions))
        obs, rewards, done, infos = self.venv.step(actions)
        truncated = done & np.array([each.get("TimeLimit.truncated", False) for each in infos])
        after = zip(done, self._reset_infos(), infos, strict=True)
        info = _masks([new if ended else old for ended, new, old in after])
        if done.any():
            info["final_info"] = infos
            if all("terminal_observation" in infos[i] for i in np.flatnonzero(done)):
                info["final_obs"] = [each.get("terminal_observation") for each in infos]
        return obs, rewards, done & ~truncated, truncated, info

    def close_extras(self, **kwargs: Any) -> None:
        self.venv.close()

    def _reset_infos(self) -> Any:
        innermost = getattr(self.venv, "unwrapped", self.venv)
        return getattr(innermost, "reset_infos", [{}] * self.num_envs)


def _masks(infos: Any) -> dict[str, Any]:
    """Merge the copies' action masks into one Gymnasium-style info. Other keys are dropped."""
    if not any(given := [MASK in each for each in infos]):
        return {}
    masks = np.fromiter((each.get(MASK) for each in infos), object)
    return {MASK: masks, f"_{MASK}": np.array(given)}
