"""Envs for the micro-benchmark tests: some advance a fake clock, and some fail in a chosen way."""

import os
import sys

import gymnasium as gym
import numpy as np


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


CLOCK = Clock()


class Plain(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self, episode_length=4):
        self.episode_length = episode_length

    def observe(self):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), float(action), self.steps == self.episode_length, False, {}


class Costly(Plain):
    """An env whose step takes 1 second and whose reset takes 50. The first step takes 101."""

    compiled = False

    def reset(self, **options):
        CLOCK.now += 50
        return super().reset(**options)

    def step(self, action):
        CLOCK.now += 1 if self.compiled else 101
        self.compiled = True
        return super().step(action)


class _Pending:
    """An array that, as in JAX, is computed only when its values are read."""

    def __array__(self, dtype=None, copy=None):
        CLOCK.now += 7
        return np.zeros(2, np.float32)


class Lazy(Plain):
    def observe(self):
        return _Pending()


class Unseeded(Plain):
    def observe(self):
        return np.random.default_rng().uniform(-1, 1, 2).astype(np.float32)


class Breaks(Plain):
    def step(self, action):
        os.write(1, b"chatter from C")
        raise ValueError("the licence server is down")


class BreaksInClose(Plain):
    stepped = False

    def step(self, action):
        self.stepped = True
        return super().step(action)

    def close(self):
        if self.stepped:
            raise ValueError("the window would not close")


class ExitsAsItIsMade(Plain):
    def __init__(self):
        sys.exit(0)


class Interrupts(Plain):
    def step(self, action):
        raise KeyboardInterrupt


class DiesInASubprocess(Plain):
    def __init__(self, parent):
        super().__init__()
        self.parent = parent

    def step(self, action):
        if os.getpid() != self.parent:
            os._exit(3)
        return super().step(action)
