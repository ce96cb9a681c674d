"""A user's own env and network: a nested observation, an action mask and several choices a step."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces


class Signs(gym.Env):
    """Pays for telling the sign of each of two numbers. The mask forbids one answer at random."""

    action_space = spaces.MultiDiscrete([3, 2])
    observation_space = spaces.Dict(
        numbers=spaces.Box(-1, 1, (2,)),
        step=spaces.Discrete(5),
        action_mask=spaces.MultiBinary(5),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        reward = float(np.sum(action == (self.numbers > 0)))
        self.steps += 1
        return self.observe(), reward, self.steps == 4, False, {}

    def observe(self):
        self.numbers = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        mask = np.ones(5, np.int8)
        mask[self.np_random.integers(3)] = 0
        return {"numbers": self.numbers, "step": self.steps, "action_mask": mask}


class Network(torch.nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.layer = torch.nn.Linear(shapes["numbers"][0], 8)

    def forward(self, obs):
        return self.layer(obs["numbers"]).tanh()


class Tank(gym.Env):
    """Observes float64 levels far from zero, and pays for telling which of the two is higher."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        reward = float((np.sum(action) > 0) == (self.levels[0] > self.levels[1]))
        self.steps += 1
        return self.observe(), reward, self.steps == 4, False, {}

    def observe(self):
        self.levels = self.np_random.uniform(-30, 30, 2)
        return self.levels


class Valves(Tank):
    """The same with a choice, and a mask that comes from a method."""

    action_space = spaces.Discrete(3)

    def action_masks(self):
        return np.array([True, True, False])
