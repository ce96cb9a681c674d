"""Carries a recurrent policy's hidden state from step to step, and across rollouts."""

import numpy as np

from rollbench.core.data.rollout import Bools, Ints
from rollbench.core.data.spaces import Floats
from rollbench.core.models.recurrent_cell import RecurrentCell


class Recurrence:
    """Keeps one hidden state for each env or, in a turn-based game, for each player of each env."""

    def __init__(
        self,
        memory: RecurrentCell,
        layers: list[tuple[Floats, Floats]],
        steps: int,
        envs: int,
        seats: int,
    ) -> None:
        self.states = np.zeros((steps, envs, memory.state_size), np.float32)  # before each step
        self._memory, (self._on_input, self._on_output) = memory, layers
        self._by_seat = np.zeros((seats, envs, memory.state_size), np.float32)
        # Selects the hidden states that the current step updates.
        self._movers: tuple[Ints, Ints] | int = 0
        self._before = self.states[0]

    def begin(self, episode_starts: Bools, step: int, seats: Ints | None) -> None:
        """Load and record the hidden states for this step, with zeros where an episode starts."""
        self._movers = 0 if seats is None else (seats, np.arange(len(seats)))
        self._before = self.states[step]
        self._before[:] = self._by_seat[self._movers]
        self._before[episode_starts] = 0

    def __call__(self, x: Floats) -> Floats:
        weight, bias = self._on_input
        state = self._memory.step(np, x @ weight + bias, self._before, *self._on_output)
        self._by_seat[self._movers] = state
        output: Floats = state[:, : self._memory.width]
        return output

    def take_back(self, envs: Bools) -> None:
        """Restore the previous hidden state of the envs that did not take their action."""
        after = self._by_seat[self._movers]
        self._by_seat[self._movers] = np.where(envs[:, None], self._before, after)
