"""`Synthetic-v0`: an environment whose cost per step is known."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

from rollbench.core.data.spaces import Floats

_MOVING_FEATURES = 64


class Synthetic(gym.Env[Floats, Any]):
    """An env whose steps sleep for `wait_ms` and then use `compute_ms` of CPU time.

    The sleep imitates a remote simulator. The task is to copy the first entries of the observation
    into the action or, with `discrete`, to choose the largest of them. Only the first 64 entries
    change, so a large observation adds no hidden cost.
    """

    def __init__(
        self,
        obs_size: int = 8,
        action_size: int = 4,
        episode_length: int = 200,
        wait_ms: float = 0.0,
        compute_ms: float = 0.0,
        discrete: bool = False,
    ) -> None:
        if min(obs_size, action_size, episode_length) < 1 or min(wait_ms, compute_ms) < 0:
            raise ValueError(
                "sizes must be at least 1 (obs_size, action_size, episode_length), and costs at "
                "least 0 (wait_ms, compute_ms)"
            )
        self.observation_space = gym.spaces.Box(-1, 1, (obs_size,))
        self.action_space = (
            gym.spaces.Discrete(action_size) if discrete else gym.spaces.Box(-1, 1, (action_size,))
        )
        self._discrete = discrete
        self._episode_length = episode_length
        self._wait, self._compute = wait_ms / 1000, compute_ms / 1000
        self._obs = np.zeros(obs_size, np.float32)
        self._goal = self._obs[:action_size]
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if self._wait:
            time.sleep(self._wait)
        if self._compute:
            until = time.thread_time() + self._compute
            while time.thread_time() < until:
                sum(range(100))  # spend the time in user code, not in reading the clock
        if self._discrete:
            reward = float(action == self._goal.argmax())
        else:
            miss = action[: len(self._goal)] - self._goal
            reward = -float(miss @ miss) / len(miss)
        self._steps += 1
        return self._observe(), reward, False, self._steps >= self._episode_length, {}

    def _observe(self) -> Floats:
        moving = self._obs[:_MOVING_FEATURES]
        moving[:] = self.np_random.uniform(-1, 1, len(moving))
        return self._obs.copy()


def register() -> None:
    if "Synthetic-v0" not in gym.registry:
        gym.register("Synthetic-v0", entry_point=f"{__name__}:Synthetic")
