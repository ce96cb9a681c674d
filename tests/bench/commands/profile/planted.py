"""Envs with one function that takes nearly all of the time."""

import threading

import numpy as np

from rollbench.actors.envs.synthetic import Synthetic

_MATRIX = np.random.default_rng(0).random((150, 150))


def ask_the_server():
    threading.Event().wait(0.01)  # several library frames above the built-in that blocks


def solve_contacts():
    for _ in range(3):
        np.linalg.svd(_MATRIX)


class Waits(Synthetic):
    def step(self, action):
        ask_the_server()
        return super().step(action)


class Computes(Synthetic):
    def step(self, action):
        solve_contacts()
        return super().step(action)


class HangsOnce(Synthetic):
    hung = False

    def step(self, action):
        if not HangsOnce.hung and self._steps == 3:  # after the first look
            HangsOnce.hung = True
            threading.Event().wait()
        return super().step(action)


class BreaksLater(Synthetic):
    def step(self, action):
        if self._steps == 12:
            raise ValueError("the licence expired")
        return super().step(action)
