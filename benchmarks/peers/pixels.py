"""The env of the matched image workload. rollbench and its peers both load this file."""

import gymnasium as gym
import numpy as np


class Pixels(gym.Env):
    """An env that returns pre-generated images of Atari's size, so that a step costs nothing."""

    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gym.spaces.Discrete(6)

    def __init__(self):
        self._images = np.random.default_rng(0).integers(0, 256, (16, 4, 84, 84), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._age = 0
        return self._images[0], {}

    def step(self, action):
        self._age += 1
        image = self._images[self._age % len(self._images)]
        return image, float(action == self._age % 2), self._age >= 200, False, {}
