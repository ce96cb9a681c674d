"""Variants of CartPole. rollbench and its peers both load this file."""

import time

import gymnasium as gym
import numpy as np


def blind() -> gym.Env:
    """Return CartPole without the two velocities in its observation, so a policy needs memory."""
    env = gym.make("CartPole-v1", disable_env_checker=True)
    space = gym.spaces.Box(-np.inf, np.inf, (2,))
    return gym.wrappers.TransformObservation(env, lambda obs: obs[::2], space)


class _Computing(gym.Wrapper):
    def step(self, action):
        until = time.thread_time() + 0.0005
        while time.thread_time() < until:
            pass
        return self.env.step(action)


def slow() -> gym.Env:
    """Return a CartPole whose steps each use 0.5 ms of CPU time."""
    return _Computing(gym.make("CartPole-v1", disable_env_checker=True))
