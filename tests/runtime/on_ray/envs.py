"""Envs that leave processes or other resources behind, for testing clean-up."""

import socket
import subprocess

import gymnasium as gym
import numpy as np


class _Still(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, False, False, {}


class Server(_Still):
    """An env whose first step starts a child process that keeps a port open in its own session."""

    def __init__(self, port):
        self.port, self.child = port, None

    def step(self, action):
        if self.child is None:
            with socket.create_server(("127.0.0.1", self.port)) as held:
                self.child = subprocess.Popen(["sleep", "600"], stdin=held, start_new_session=True)
        return super().step(action)

    def close(self):
        if self.child:
            self.child.kill()
            self.child.wait()


class Talker(_Still):
    def step(self, action):
        print("step " * 400)
        return super().step(action)
