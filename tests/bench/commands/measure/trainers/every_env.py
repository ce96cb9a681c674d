"""Steps each kind of env, and prints as JSON how many samples each gave, by its outermost class."""

import json
from collections import Counter
from importlib.util import find_spec

import cloudpickle
import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

CALLS = 40
samples = Counter()


class Short(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age += 1
        return np.zeros(1, np.float32), 1.0, self.age == 6, False, {}


class SkipFrames(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


class TwoObjectives(Short):
    def step(self, action):
        return np.zeros(1, np.float32), np.ones(2), np.False_, False, {}


class Tensors(Short):
    def step(self, action):
        return torch.zeros(7, 1), torch.ones(7), torch.arange(7) < 2, torch.zeros(7).bool(), {}


class Arrays(Short):
    def step(self, action):
        return np.zeros((5, 1)), np.ones(5), np.arange(5) < 2, np.zeros(5, bool), {}


class Undeclared(gym.vector.VectorEnv):
    """It does not say that it resets within an episode's last step."""

    num_envs = 5

    def reset(self, *, seed=None, options=None):
        return np.zeros((5, 1)), {}

    step = Arrays.step


class NoBaseClass:
    def reset(self):
        return np.zeros(9)

    def step(self, action):
        return np.zeros(9), np.ones(9), np.zeros(9, bool), {}


class Agent:
    """It has an env's methods, and is no env."""

    def reset(self):
        pass

    def step(self, observation):
        return 0, 0.5, 0.25


def run(env, copies, actions=0):
    env.reset()
    for _ in range(CALLS):
        env.step(actions)
    samples[type(env).__name__] += CALLS * copies


def run_rewarded(envs):
    """Each real step has a reward of 1, and each step spent on a reset has none."""
    envs.reset()
    for _ in range(CALLS):
        samples[type(envs).__name__] += int(envs.step(np.zeros(envs.num_envs, int))[1].sum())


run(SkipFrames(Short()), 1)
run(cloudpickle.loads(cloudpickle.dumps(TwoObjectives))(), 1)
run(Tensors(), 7)
run(Arrays(), 5)
run_rewarded(Undeclared())
run_rewarded(CartPoleVectorEnv(8))
run_rewarded(gym.make_vec("CartPole-v1", 3))
run_rewarded(gym.vector.SyncVectorEnv([Short] * 3))
run_rewarded(gym.vector.SyncVectorEnv([Short] * 3, autoreset_mode="SameStep"))
run_rewarded(gym.wrappers.vector.RecordEpisodeStatistics(gym.vector.SyncVectorEnv([Short] * 2)))
run_rewarded(gym.vector.AsyncVectorEnv([Short] * 2, context="fork"))

if find_spec("gym"):
    import gym as old_gym

    class OldVector(old_gym.vector.VectorEnv):
        """Gymnasium 0.29's vector envs have this form too."""

        def reset_wait(self, **options):
            return np.zeros(6), {}

        def step_wait(self):
            return np.zeros(6), np.ones(6), np.arange(6) < 3, np.zeros(6, bool), {}

    run(OldVector(6, old_gym.spaces.Discrete(1), old_gym.spaces.Discrete(1)), 6)

if find_spec("stable_baselines3"):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

    run(VecMonitor(DummyVecEnv([Short] * 3)), 3, np.zeros(3, int))

if find_spec("envpool"):
    import envpool

    run_rewarded(envpool.make_gymnasium("CartPole-v1", num_envs=8))
    pool = envpool.make_gymnasium("Acrobot-v1", num_envs=8, batch_size=4)
    pool.async_reset()
    for _ in range(CALLS):
        ids = pool.recv()[-1]["env_id"]
        pool.send(np.zeros(4, int), ids)
        samples[type(pool).__name__] += len(ids)

torch.optim.SGD([torch.zeros(1)], 0.1).step()
run(NoBaseClass(), 9)
Agent().step(0)
print(json.dumps(samples))
