"""A correct env, and variants of it that each have one defect."""

import os
import random
import sys
import threading
from contextlib import suppress

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv


class Sound(gym.Env):
    """A correct env. Its variants misbehave by step 3, which even the shortest `check` reaches."""

    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Box(-1, 1, (2,))

    def observe(self):
        return self.np_random.uniform(-1, 1, 3).astype(np.float32)

    def reward(self):
        return 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), self.reward(), self.steps == 3, False, {}


class IgnoresSeed(Sound):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class SharesItsGenerator(Sound):
    """One copy is reproducible, but two copies in a process share a random generator."""

    generator = random.Random()

    def reset(self, *, seed=None, options=None):
        self.generator.seed(seed or 0)
        return super().reset(seed=seed)

    def reward(self):
        return self.generator.random()


class Reuses(Sound):
    def __init__(self):
        self.buffer = np.zeros(3, np.float32)

    def observe(self):
        self.buffer[:] = super().observe()
        return self.buffer


class LeavesItsSpace(Sound):
    def observe(self):
        return np.array([0, self.steps * 0.75, 0], np.float32)


class NanObservation(Sound):
    def observe(self):
        return np.full(3, np.nan if self.steps == 2 else 0, np.float32)


class InfiniteReward(Sound):
    def reward(self):
        return np.inf


class HugeReward(Sound):
    def reward(self):
        return sys.float_info.max


class Doubles(Sound):
    def observe(self):
        return super().observe().astype(np.float64)


class WrongShape(Sound):
    def observe(self):
        return super().observe()[:2]


class NoReward(Sound):
    def reward(self):
        return None


class ShortStep(Sound):
    def step(self, action):
        return super().step(action)[:3]


class Raises(Sound):
    def step(self, action):
        print("chatter from the simulator")
        os.write(1, b"chatter from C")
        if self.steps == 1:
            raise ValueError("[bold]no licence\x1b[2J")
        return super().step(action)


class Hangs(Sound):
    """Hangs in step() and in close(), like a client whose server has stopped answering."""

    connected = False

    def step(self, action):
        self.connected = True
        while True:
            with suppress(Exception):
                threading.Event().wait()

    def close(self):
        if self.connected:
            threading.Semaphore(0).acquire()


class HangsAsItIsMade(Sound):
    def __init__(self):
        threading.Event().wait()


class ExitsAsItIsMade(Sound):
    def __init__(self):
        sys.exit(0)


class Batch(VectorEnv):
    """A vector env that defines only its single-copy spaces, which are all that a sweep reads."""

    single_observation_space = Sound.observation_space
    single_action_space = Sound.action_space

    def __init__(self, num_envs, info=None):
        self.num_envs, self.info = num_envs, info or {}
        self.metadata = {"autoreset_mode": "SameStep"}

    def reset(self, **options):
        return np.zeros((self.num_envs, 3), np.float32), {}

    def step(self, actions):
        ended = np.ones(self.num_envs, bool)
        return self.reset()[0], actions[:, 0], ended, ~ended, self.info


class Unbounded(Sound):
    action_space = spaces.Box(-np.inf, np.inf, (2,))


class Nested(Sound):
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (4, 4, 3), np.uint8),
        arm=spaces.Tuple([spaces.Discrete(5, start=1), spaces.MultiBinary(2)]),
    )

    def __init__(self, joint=1, camera="camera"):
        self.joint, self.camera = joint, camera

    def observe(self):
        return {self.camera: np.zeros((4, 4, 3), np.uint8), "arm": (self.joint, [0, 1])}


class Textual(Sound):
    observation_space = spaces.Text(5)

    def observe(self):
        return "hello"
