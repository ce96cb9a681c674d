"""Many games of Connect Four against a random opponent, stepped at once in NumPy."""

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

_HEIGHT, _WIDTH = 6, 7
# One player's discs are the bits of an integer. Each column takes a byte, from the bottom row up.
_LINES = (1, 7, 8, 9)  # the shifts from a disc to the next one, for each direction of a line


class Board(VectorEnv):
    """The observation has a plane for each player's discs. A move into a full column loses."""

    def __init__(self, num_envs):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = gym.spaces.Box(0, 1, (2, _HEIGHT, _WIDTH), np.float32)
        self.single_action_space = gym.spaces.Discrete(_WIDTH)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._games = np.arange(num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._discs = np.zeros((self.num_envs, 2), "<i8")
        self._heights = np.zeros((self.num_envs, _WIDTH), np.int64)
        self._ended = np.zeros(self.num_envs, bool)
        return self._observe(), {}

    def step(self, actions):
        legal = self._heights[self._games, actions] < _HEIGHT
        won = self._drop(0, actions, legal)
        scores = self.np_random.random(self._heights.shape) + (self._heights < _HEIGHT)
        lost = self._drop(1, scores.argmax(1), legal & ~won) | ~legal
        fresh = self._ended
        self._discs[fresh], self._heights[fresh] = 0, 0
        self._ended = (won | lost | (self._heights == _HEIGHT).all(1)) & ~fresh
        rewards = (won.astype(np.float32) - lost) * ~fresh
        return self._observe(), rewards, self._ended.copy(), np.zeros_like(fresh), {}

    def _drop(self, player, columns, moving):
        """Drop a disc in the games that are `moving`, and return in which of them it wins."""
        discs = self._discs[:, player]
        discs |= moving << (8 * columns + self._heights[self._games, columns])
        self._heights[self._games, columns] += moving
        pairs = [(discs & (discs >> shift), 2 * shift) for shift in _LINES]
        return moving & np.any([pair & (pair >> shift) for pair, shift in pairs], axis=0)

    def _observe(self):
        bits = np.unpackbits(self._discs.view(np.uint8), bitorder="little").reshape(-1, 2, 8, 8)
        return bits[:, :, :_WIDTH, :_HEIGHT].swapaxes(2, 3).astype(np.float32, order="C")
