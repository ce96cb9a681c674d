"""A CPU-bound env that simulates balls in a box in plain Python.

Episodes last 30 to 150 steps, and `collide` takes about a quarter of a step.
"""

import math
from itertools import islice, permutations

import gymnasium as gym
import numpy as np

BALLS = 60
# The pairs of balls checked for collision in a step. The benchmark of `ab` raises this.
CHECKS = 1000


def integrate(balls, push):
    for _ in range(80):
        for ball in balls:
            ball[2] += 0.0001 * push
            ball[0] = (ball[0] + 0.001 * ball[2]) % 1
            ball[1] = (ball[1] + 0.001 * ball[3]) % 1


def collide(balls):
    nearest = 1.0
    for a, b in islice(permutations(balls, 2), CHECKS):
        nearest = min(nearest, math.hypot(a[0] - b[0], a[1] - b[1]))
    return nearest


class Particles(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._balls = self.np_random.random((BALLS, 4)).tolist()
        self._left = int(self.np_random.integers(30, 150))
        for _ in range(5):
            integrate(self._balls, 0)
        return np.array(self._balls[0], np.float32), {}

    def step(self, action):
        integrate(self._balls, 2 * int(action) - 1)
        reward = collide(self._balls)
        self._left -= 1
        return np.array(self._balls[0], np.float32), reward, False, not self._left, {}
