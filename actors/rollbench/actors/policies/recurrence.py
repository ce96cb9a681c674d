"""Carries a recurrent policy's hidden state from step to step, and across rollouts."""

import numpy as np

from rollbench.core.data.rollout import Bools, Ints
from rollbench.core.data.spaces import Floats
from rollbench.core.models.recurrent_cell import RecurrentCell


class Recurrence:
    """Keeps one hidden state for each env or, in a turn-based game, for each player of each env."""

    def __init__(self, memory: RecurrentCell, steps: int, envs: int, seats: int) -> None:
        self.states = np.zeros((steps, envs, memory.state_size), np.float32)  # before each step
        self._by_seat = np.zeros((seats, envs, memory.state_size), np.float32)
        # Selects the hidden states that the current step updates.
        self._movers: tuple[Ints, Ints] | int = 0
        self._before = self.states[0]

    def begin(self, episode_starts: Bools, step: int, seats: Ints | None) -> Floats:
        """Return and record the hidden states for this step, with zeros where an episode starts."""
        self._movers = 0 if seats is None else (seats, np.arange(len(seats)))
        self._before = self.states[step]
        self._before[:] = self._by_seat[self._movers]
        self._before[episode_starts] = 0
        states: Floats = self._before
        return states

    def advance(self, next_states: Floats) -> None:
        self._by_seat[self._movers] = next_states

    def take_back(self, envs: Bools) -> None:
        """Restore the previous hidden state of the envs that did not take their action."""
        after = self._by_seat[self._movers]
        self._by_seat[self._movers] = np.where(envs[:, None], self._before, after)
