"""An example env with a nested observation and an action mask, to train with a custom network.

rollbench train examples/forager.py:Forager --network examples/forager_network.py:SetNetwork
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

MOVES = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])


class Forager(gym.Env):
    """A grid world in which reaching any berry earns 1, and each step costs 0.05."""

    def __init__(self, side=7, berries=3, steps=12):
        self.side, self.count, self.steps = side, berries, steps
        self.action_space = spaces.Discrete(len(MOVES))
        self.observation_space = spaces.Dict(
            berries=spaces.Box(-side, side, (berries, 2)),  # each berry's offset from the walker
            steps_left=spaces.Box(0, steps, (1,)),
            action_mask=spaces.MultiBinary(len(MOVES)),  # the moves that stay on the field
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cells = self.np_random.choice(self.side**2, self.count + 1, replace=False)
        places = np.stack(np.divmod(cells, self.side), axis=1)
        self.walker, self.berries, self.left = places[0], places[1:], self.steps
        return self.observe(), {}

    def step(self, action):
        self.walker = self.walker + MOVES[action]
        self.left -= 1
        found = bool((self.berries == self.walker).all(axis=1).any())
        return self.observe(), found - 0.05, found, self.left == 0, {}

    def observe(self):
        ahead = self.walker + MOVES
        return {
            "berries": (self.berries - self.walker).astype(np.float32),
            "steps_left": np.array([self.left], np.float32),
            "action_mask": ((ahead >= 0) & (ahead < self.side)).all(axis=1).astype(np.int8),
        }
