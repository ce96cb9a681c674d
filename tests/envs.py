"""Small environments whose right answers are known. `named("Clock")` is an ENV argument."""

import ctypes
import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import gymnasium as gym
import numpy as np


def named(name):
    return f"{__file__}:{name}"


# These are the env steps that the first look takes before a run: with one copy, and with two.
FIRST_LOOK, FIRST_LOOK_AT_TWO = 2, 4


def counted_steps(folder):
    return sum(file.stat().st_size for file in Path(folder).glob("*.steps"))


class Clock(gym.Env):
    """An env that pays 1 a step and observes its own counters.

    The observation is the step in the episode, the episode number, and a random number drawn when
    the env was seeded.
    """

    def __init__(
        self, length=2, truncate=False, in_place=False, box=False, count_in=None, sleep=0.0
    ):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = gym.spaces.Box(-1, 1, (1,)) if box else gym.spaces.Discrete(2)
        self.length, self.truncate, self.in_place, self.sleep = length, truncate, in_place, sleep
        self.counter = count_in and Path(count_in, f"{uuid.uuid4()}.steps").open("ab", buffering=0)  # noqa: SIM115
        self.obs = np.array([0, -1, 0], np.float32)
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[:2] = 0, self.obs[1] + 1
        if seed is not None:
            self.obs[2] = self.np_random.random()
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        if self.counter:
            self.counter.write(b".")
        if self.sleep:
            time.sleep(self.sleep)
        self.obs[0] += 1
        over = bool(self.obs[0] >= self.length)
        return self.observe(), 1.0, over and not self.truncate, over and self.truncate, {}

    def observe(self):
        return self.obs if self.in_place else self.obs.copy()

    def close(self):
        if self.counter:
            self.counter.close()


def clocks(num_envs, mode, **kwargs):
    """Return Gymnasium's own vector env of `Clock` envs, in the given autoreset mode."""
    return gym.vector.SyncVectorEnv([lambda: Clock(**kwargs)] * num_envs, autoreset_mode=mode)


class Offset(Clock):
    def __init__(self):
        super().__init__()
        self.action_space = gym.spaces.Discrete(3, start=-1)


class Lopsided(Clock):
    def __init__(self, high=7.0):
        super().__init__()
        self.action_space = gym.spaces.Box(np.float32([2, -0.1]), np.float32([3, high]))


def unbounded():
    return Lopsided(np.inf)


class Frames(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (84, 84, 4), np.uint8)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros((84, 84, 4), np.uint8), {}

    def step(self, action):
        return np.ones((84, 84, 4), np.uint8), 0.0, False, False, {}


class Faulty(Clock):
    """An env that fails at its `at`th step, in the way that `how` names.

    With `once`, only the first copy to reach that step fails. For a failure in `reset`, `at` is
    instead the id of a process in which the env does not fail.
    """

    def __init__(self, how, at=20, once=None, **kwargs):
        super().__init__(length=10, **kwargs)
        self.how, self.at, self.once = how, at, once

    def reset(self, **kwargs):
        if self.how == "reset" and os.getpid() != self.at and self.my_turn():
            raise ValueError("the simulator did not launch")
        return super().reset(**kwargs)

    def close(self):
        super().close()
        if self.how == "close" and self.steps:
            raise ValueError("the simulator did not close")

    def step(self, action):
        obs, reward, *rest = super().step(action)
        if self.steps == self.at and self.my_turn():
            if self.how == "raise":
                raise ValueError("the simulator broke")
            if self.how == "exit":
                os._exit(3)
            if self.how == "sys.exit":
                sys.exit()
            if self.how == "hang":
                time.sleep(3600)
            if self.how == "hang in C":
                ctypes.PyDLL(None).sleep(3600)  # This call sleeps without releasing the GIL.
            if self.how == "nan reward":
                reward = float("nan")
            if self.how == "nan observation":
                obs[1] = np.nan
        return obs, reward, *rest

    def my_turn(self):
        try:
            return self.once is None or Path(self.once).touch(exist_ok=False) is None
        except FileExistsError:
            return False


class Witness(Clock):
    """An env that records facts about the process that steps it."""

    def __init__(self, folder, child=False, **kwargs):
        super().__init__(length=10, **kwargs)
        self.folder, self.wants_child, self.child = folder, child, None

    def step(self, action):
        if not self.steps:
            from threadpoolctl import threadpool_info

            if self.wants_child:
                self.child = subprocess.Popen(["sleep", "600"])
            facts = {
                "pid": os.getpid(),
                "child": self.child and self.child.pid,
                "torch": "torch" in sys.modules,
                "threads": [pool["num_threads"] for pool in threadpool_info()],
                "environ": {
                    name: os.environ.get(name)
                    for name in ("HOME", "CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS")
                },
                "stream": float(self.obs[2]),
            }
            file = Path(self.folder, str(uuid.uuid4()))
            file.write_text(json.dumps(facts))
            file.rename(file.with_suffix(".seen"))
        return super().step(action)

    def close(self):
        if self.child:
            self.child.kill()
            self.child.wait()


def witnessed(folder):
    return [json.loads(file.read_text()) for file in Path(folder).glob("*.seen")]
