"""python paced.py LOG MODEL: a trainer that does everything that could mislead `measure`.

It pre-trains, fills a replay, steps a proxy of an env in another process, evaluates on an env of
its own, and saves over best_model.zip and MODEL. LOG gets the time of each training step,
and whether it was learning by then.
"""

import multiprocessing
import sys
import time

import gymnasium as gym
import torch


class Simulator(gym.Env):
    def reset(self, *, seed=None, options=None):
        self.age = 0
        return 0, {}

    def step(self, action):
        time.sleep(0.002)
        self.age += 1
        return 0, 0.0, self.age == 7, False, {}


class Remote(gym.Env):
    def __init__(self):
        self.connection, other_end = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        context.Process(target=self.serve, args=(other_end,), daemon=True).start()

    @staticmethod
    def serve(connection):
        env = Simulator()
        while True:
            connection.send(env.step(0) if connection.recv() else env.reset())

    def reset(self, *, seed=None, options=None):
        self.connection.send(False)
        return self.connection.recv()

    def step(self, action):
        self.connection.send(True)
        return self.connection.recv()


def advance(env):
    if env.step(0)[2]:
        env.reset()


def collect(env, is_learning):
    print(time.monotonic(), int(is_learning), file=log)
    advance(env)


remote, held_out = Remote(), Simulator()
remote.reset()
held_out.reset()
optimizer = torch.optim.SGD([torch.zeros(1)], 0.1)
optimizer.step()
with open(sys.argv[1], "w", buffering=1) as log:  # noqa: PTH123
    for _ in range(1200):
        collect(remote, False)
    while True:
        for _ in range(10):
            collect(remote, True)
            time.sleep(0.01)
            optimizer.step()
        for _ in range(21):
            advance(held_out)
        torch.save({}, "best_model.zip")
        torch.save({}, sys.argv[2])
