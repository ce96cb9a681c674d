"""Envs that imitate the timing of real simulators by sleeping, so that their true rate is known."""

import fcntl
import math
import socket
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np


class Waiting(gym.Env):
    """An env that sleeps in its steps and resets, with all durations in milliseconds.

    `long_run_ms` computes the mean cost of a step from the same arguments.
    """

    action_space = gym.spaces.Discrete(2)

    def __init__(
        self,
        step=2.0,  # The duration of a step at the start of an episode.
        last_step=None,  # The duration at the end of an episode, if it differs.
        random_steps=False,  # If true, step durations are exponentially distributed.
        reset=0.0,
        length=50,
        spread=0.0,  # The standard deviation of the log of the episode length.
        slow_steps=0,  # This many first steps of a new env take five times as long.
        pause=0.0,
        pause_every=0,  # The number of steps between pauses.
        random_pauses=False,
        obs_size=4,
    ):
        self.observation_space = gym.spaces.Box(-1, 1, (obs_size,))
        self._obs = np.zeros(obs_size, np.float32)
        self._step, self._last_step = step, step if last_step is None else last_step
        self._reset, self._mean_length, self._spread = reset, length, spread
        self._slow_steps, self._random_steps = slow_steps, random_steps
        self._pause, self._pause_every, self._random_pauses = pause, pause_every, random_pauses
        self._steps = 0
        self._overslept = 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        scale = self.np_random.lognormal(-(self._spread**2) / 2, self._spread)
        self._age, self._length = 0, max(1, round(self._mean_length * scale))
        self._wait(self._reset)
        return self._obs, {}

    def step(self, action):
        self._age, self._steps = self._age + 1, self._steps + 1
        ms = self._step + (self._last_step - self._step) * (self._age - 0.5) / self._length
        if self._random_steps:
            ms = self.np_random.exponential(ms)
        if self._steps <= self._slow_steps:
            ms *= 5
        if self._random_pauses:
            ms += self._pause * (self.np_random.random() < 1 / self._pause_every)
        elif self._pause_every and self._steps % self._pause_every == 0:
            ms += self._pause
        self._wait(ms)
        return self._obs, 0.0, False, self._age >= self._length, {}

    def _wait(self, ms):
        """Sleep for `ms`, less the time by which the previous sleep overshot."""
        until = time.perf_counter() + ms / 1000 - self._overslept
        time.sleep(max(0.0, until - time.perf_counter()))
        self._overslept = min(time.perf_counter() - until, 0.002)


def long_run_ms(step=2.0, last_step=None, reset=0.0, length=50, pause=0.0, pause_every=0, **_):
    stepping = step if last_step is None else (step + last_step) / 2
    return stepping + reset / length + pause / (pause_every or math.inf)


def waiting_batch(num_envs, **kwargs):
    """Return a vector env of `Waiting` envs, whose resets happen inside its filler steps."""
    return gym.vector.SyncVectorEnv([lambda: Waiting(**kwargs)] * num_envs)


class Locking(Waiting):
    """A waiting env whose steps also take a lock that all copies of the env share."""

    def __init__(self, folder, held, **kwargs):
        super().__init__(**kwargs)
        self._lock, self._held = Path(folder, "lock").open("w"), held  # noqa: SIM115

    def step(self, action):
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        time.sleep(self._held / 1000)
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        return super().step(action)

    def close(self):
        self._lock.close()


class Remote(Waiting):
    """A waiting env whose steps also call a `simulator_server`.

    It uses the shared server in `folder`, or else starts a server as its own child process.
    """

    def __init__(self, folder=None, child_ms=0.0, **kwargs):
        super().__init__(**kwargs)
        self._child = None
        if folder:
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.connect(f"{folder}/socket")
        else:
            self._socket, theirs = socket.socketpair()
            server = Path(__file__).with_name("simulator_server.py")
            with theirs:
                command = [sys.executable, "-S", server, "-", "compute", str(child_ms)]
                self._child = subprocess.Popen(command, stdin=theirs)

    def reset(self, **kwargs):
        self._ask()  # Wait until the server has started, so the first step is not slow.
        return super().reset(**kwargs)

    def step(self, action):
        self._ask()
        return super().step(action)

    def close(self):
        self._socket.close()
        if self._child:
            self._child.wait()

    def _ask(self):
        self._socket.sendall(b".")
        self._socket.recv(1)
