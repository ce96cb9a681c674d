"""A recurrent policy's state, as an actor carries it from step to step and across rollouts."""

import numpy as np

from rollbench.core.memory import Memory
from rollbench.core.rollout import Bools
from rollbench.core.spaces import Floats


class Recurrence:
    def __init__(
        self, memory: Memory, layers: list[tuple[Floats, Floats]], steps: int, envs: int
    ) -> None:
        self.states = np.zeros((steps, envs, memory.state_size), np.float32)  # before each step
        self._memory, (self._on_input, self._on_output) = memory, layers
        self._state: Floats = self.states[0].copy()
        self._before = self.states[0]

    def begin(self, episode_starts: Bools, step: int) -> None:
        self._state[episode_starts] = 0
        self._before = self.states[step]
        self._before[:] = self._state

    def __call__(self, x: Floats) -> Floats:
        weight, bias = self._on_input
        self._state = self._memory.step(np, x @ weight + bias, self._state, *self._on_output)
        output: Floats = self._state[:, : self._memory.width]
        return output

    def take_back(self, envs: Bools) -> None:
        self._state[envs] = self._before[envs]
