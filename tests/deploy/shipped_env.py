"""An env that no cluster node has installed, so that it runs only if rollbench ships it."""

import sys
import time
from pathlib import Path

import gymnasium as gym

STEPPING = "/tmp/stepping"
TORCH = "/tmp/torch"


class Marking(gym.Wrapper):
    """An env that writes a marker file on the host where it is stepped.

    It does so only when a second copy exists, so it marks a run and not a survey. When such a
    copy is closed, it adds a line to a second file, which says whether its process imported torch.
    """

    open_copies = 0

    def __init__(self) -> None:
        super().__init__(gym.make("CartPole-v1"))
        self._steps = 0
        Marking.open_copies += 1

    def step(self, action):
        time.sleep(0.001)
        self._steps += 1
        if self._steps == 64 and Marking.open_copies > 1:
            Path(STEPPING).touch()
        return super().step(action)

    def close(self):
        if Marking.open_copies > 1:
            with Path(TORCH).open("a") as file:
                print("torch" in sys.modules, file=file)
        Marking.open_copies -= 1
