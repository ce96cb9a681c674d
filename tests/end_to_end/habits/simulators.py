"""Envs with the habits of real simulators. Unless one says otherwise, an episode returns 6."""

import multiprocessing
import os
import random
import socket
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def named(name):
    return f"{__file__}:{name}"


class Six(gym.Env):
    observation_space = spaces.Box(-10, 10, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.look(), {}

    def step(self, action):
        self.age += 1
        return self.look(), self.pay(action), self.age >= 6, False, {}

    def look(self):
        return np.float32([self.age, 0])

    def pay(self, action):
        return 1.0


class Singleton(Six):
    """All copies in a process are one simulation, and with `loud` a second is refused."""

    clock = alive = 0
    age = property(lambda _: Singleton.clock, lambda _, value: setattr(Singleton, "clock", value))

    def __init__(self, loud=False):
        assert not (loud and Singleton.alive), "the engine is in use"
        Singleton.alive += 1

    def close(self):
        Singleton.alive -= 1


class Listens(Six):
    """Binds an abstract socket, which like a port has one owner on the machine."""

    def __init__(self, name, number=0):
        assert type(number) is int
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.bind(f"\0{name[-60:]}-{number}")

    def close(self):
        self.socket.close()


class Rounded(Six):
    """Declares a uint8 observation, but returns a fraction from step `after` onwards."""

    observation_space = spaces.Dict(level=spaces.Box(0, 255, (1,), np.uint8))

    def __init__(self, after=0, value=(300.7,)):
        self.after, self.value, self.steps = after, value, 0

    def look(self):
        self.steps += self.age > 0
        return {"level": np.array(self.value if self.steps >= self.after else [3.0])}


class InArrays(Six):
    def step(self, action):
        obs, reward, over, cut, _ = super().step(action)
        info = {"path": np.zeros(self.np_random.integers(1, 9))}
        return obs.tolist(), np.array([reward]), np.array([over]), np.array([[cut]]), info


class Wanders(Six):
    def __init__(self, to):
        os.chdir(to)


class DrawsGlobally(Six):
    def __init__(self):
        import torch

        self.torch = torch

    def look(self):
        return np.float32([np.random.rand() + random.random(), self.torch.rand(1)[0]])  # noqa: NPY002


def _echo(pipe):
    while (message := pipe.recv()) is not None:
        pipe.send(message)


class HasChild(Six):
    def __init__(self, method):
        self.pipe, theirs = multiprocessing.Pipe()
        self.child = multiprocessing.get_context(method).Process(target=_echo, args=[theirs])
        self.child.start()

    def pay(self, action):
        self.pipe.send(1.0)
        return self.pipe.recv()

    def close(self):
        self.pipe.send(None)
        self.child.join()


class Breaks(Six):
    def __init__(self, when):
        assert when != "made"
        if when == "vanishes":
            os._exit(7)

    def pay(self, action):
        return {}["fuel"]


class FewSeeds(Six):
    def reset(self, *, seed=None, options=None):
        assert (seed or 0) < 100, f"there is no level {seed}"
        return super().reset(seed=seed)


class Endless(Six):
    def __init__(self, sleep=0.0):
        self.sleep = sleep

    def step(self, action):
        time.sleep(self.sleep)
        return self.look(), 1.0, False, False, {}


class Cue(gym.Env):
    """One step, which pays 1 for naming the first of nine codes from 0 to 3."""

    action_space = spaces.Discrete(4)

    def __init__(self, dtype="uint8"):
        self.observation_space = spaces.Box(0, 255, (9,), np.dtype(dtype))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.codes = self.np_random.integers(4, size=9).astype(self.observation_space.dtype)
        return self.codes, {}

    def step(self, action):
        return self.codes, float(action == self.codes[0]), True, False, {}


class Unported:
    """Uses Gym's original API. A time limit ends an episode, and the seed sets the observation."""

    observation_space, action_space = Six.observation_space, Six.action_space

    def seed(self, seed):
        self.shown = seed % 7

    def reset(self):
        self.age = 0
        return np.float32([0, self.shown])

    def step(self, action):
        self.age += 1
        over = self.age == 6
        return np.float32([self.age, self.shown]), 1, over, {"TimeLimit.truncated": over}


class HalfPorted(Six):
    def reset(self, **options):
        return super().reset(**options)[0] + np.float32([0, 5])


class Nests(Six):
    def __init__(self, mixed):
        aim = spaces.Box(-2, 2, (2,)) if mixed else spaces.MultiDiscrete([2, 3])
        self.action_space = spaces.Dict(
            gear=spaces.Discrete(3, start=1), arm=spaces.Tuple([aim, spaces.MultiBinary(2)])
        )

    def pay(self, action):
        assert self.action_space.contains(action), action
        return float(action["gear"] == 3)


class Pays(gym.Wrapper):
    def __init__(self, env, times=2, plus=0):
        super().__init__(env)
        self.times, self.plus = times, plus

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, reward * self.times + self.plus, *rest


class Undeclared(gym.vector.VectorEnv):
    """A vector env that declares no autoreset mode. Episodes have three steps of action + 1."""

    single_observation_space, single_action_space = Six.observation_space, Six.action_space

    def __init__(self, num_envs, mode, final=True, mute=False):
        self.num_envs, self.mode, self.final, self.mute = num_envs, mode, final, mute
        self.metadata = {}

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self.look(), {}

    def look(self):
        return np.full((self.num_envs, 2), self.age, np.float32)

    def step(self, actions):
        never, info = np.zeros(self.num_envs, bool), {}
        if self.age == 3:
            return self.reset()[0], never * 0.0, never, never, info
        self.age += 1
        over = never | (self.age == 3)
        if self.age == 3 and self.mode == "same":
            info = {"final_obs": self.look()} if self.final else {}
            self.reset()
        return self.look(), (actions + 1.0) * (not self.mute), over, never, info


class Relay:
    """PettingZoo's parallel API. In four steps, a runs 1 to 2, b all of them, and c 3 to 4.

    A step pays a 1, b 2 and c 4, so the mean agent's return is (2 + 8 + 8) ÷ 3.
    """

    possible_agents = ("a", "b", "c")

    def __init__(self, odd=False):
        self.odd = odd

    def observation_space(self, agent):
        return spaces.Box(0, 9, (3 if self.odd and agent == "c" else 2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def look(self, agents):
        return {each: np.float32([self.age, "abc".index(each)]) for each in agents}

    def reset(self, seed=None, options=None):
        self.age, self.agents = 0, ["a", "b"]
        return self.look(self.agents), {}

    def step(self, actions):
        assert sorted(actions) == self.agents
        self.age += 1
        self.agents = [["a", "b"], ["b", "c"], ["b", "c"], []][self.age - 1]
        rewards = {each: 2 ** "abc".index(each) for each in actions}
        left = {each: each not in self.agents for each in actions}
        return self.look({*actions, *self.agents}), rewards, left, {}, {}

    def close(self):
        pass


class Uneven(gym.Env):
    """Observes its own index, its step count and its last action. Copy 0 is slow."""

    observation_space = spaces.Box(0, np.inf, (3,))
    action_space = spaces.Discrete(5)

    def __init__(self, number, slow=0.02, log=None):
        self.number, self.slow, self.steps, self.thread = number, slow, 0, threading.get_ident()
        self.log = log and Path(log, f"{os.getpid()}-{id(self)}-{time.time_ns()}.steps")

    def reset(self, *, seed=None, options=None):
        return np.float32([self.number, self.steps, 0]), {}

    def step(self, action):
        assert threading.get_ident() == self.thread
        time.sleep(0.0005 if self.number else self.slow)
        self.steps += 1
        if self.log:
            with self.log.open("ab") as file:
                file.write(b".")
        obs = np.float32([self.number, self.steps, action])
        return obs, float(action), self.steps % 7 == 0, False, {}
