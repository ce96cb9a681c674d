"""An example of wrapping a batched simulator that does not use Gymnasium.

    rollbench check examples/batched_simulator.py:PucksEnv
    rollbench sweep examples/batched_simulator.py:PucksEnv --envs-per-actor 64

`Pucks` stands in for your simulator. `PucksEnv` is the part to copy.
"""

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class Pucks:
    """A toy simulator of pucks that must be pushed to a table's centre without sliding off."""

    def __init__(self, count):
        self.positions = np.zeros((count, 2), np.float32)

    def place(self, which, positions):
        self.positions[which] = positions

    def step(self, pushes):
        """Push the pucks, and return their positions, distances from the centre, and which fell.

        The positions are the same array on every call, overwritten in place.
        """
        self.positions += 0.1 * pushes
        fallen = np.abs(self.positions).max(axis=1) > 1
        return self.positions, np.linalg.norm(self.positions, axis=1), fallen


class PucksEnv(VectorEnv):
    """A Gymnasium vector env around the batched simulator.

    rollbench recognises a batched env by its `num_envs` parameter. With autoreset disabled, `step`
    returns each episode's true last observation, and the caller then resets the envs that ended.
    That is the easiest mode to get right.
    """

    def __init__(self, num_envs, episode_length=50):
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        self.single_observation_space = gym.spaces.Box(-1.2, 1.2, (2,))
        self.single_action_space = gym.spaces.Box(-1, 1, (2,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._pucks = Pucks(num_envs)
        self._episode_length = episode_length
        self._steps = np.zeros(num_envs, int)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # seeds self.np_random
        which = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        self._pucks.place(which, self.np_random.uniform(-0.8, 0.8, (which.sum(), 2)))
        self._steps[which] = 0
        return self._pucks.positions.copy(), {}

    def step(self, actions):
        positions, distances, fallen = self._pucks.step(actions)
        self._steps += 1
        # Report truncation separately from termination, because only truncation is bootstrapped.
        truncated = self._steps >= self._episode_length
        return positions.copy(), 1 - distances, fallen, truncated, {}
