"""A CartPole env whose copies count their own steps, and a log of a trainer's own step counter."""

import mmap
import os
import tempfile
import time

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

FOLDER = os.environ["TALLIES"]


class Tallied(CartPoleEnv):
    def __init__(self, **options):
        super().__init__(**options)
        descriptor, _ = tempfile.mkstemp(".count", dir=FOLDER)
        os.write(descriptor, bytes(16))
        self._tally = memoryview(mmap.mmap(descriptor, 16)).cast("d")

    def step(self, action):
        self._tally[1] = self._tally[1] or time.monotonic()
        self._tally[0] += 1
        return super().step(action)


gym.register("Tallied-v0", "tallied:Tallied", max_episode_steps=500)


def log(steps):
    """As each cycle begins."""
    with open(f"{FOLDER}/log", "a") as file:  # noqa: PTH123
        print(time.monotonic(), steps, file=file)
