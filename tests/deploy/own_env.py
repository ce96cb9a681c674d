"""A user's env file, which the Compose tests put in the mounted folder."""

import time
from pathlib import Path

import gymnasium as gym

HOLD, HELD = "/tmp/hold", "/tmp/held"


class Own(gym.Wrapper):
    """An env that blocks at its 10th step for as long as its container has a HOLD file.

    It blocks only when a second copy exists, so it blocks in a run and not in the survey. The 10th
    step is early enough on any machine, since a window needs five updates, which take more steps.
    """

    open_copies = 0

    def __init__(self) -> None:
        super().__init__(gym.make("CartPole-v1", max_episode_steps=8))
        self._steps = 0
        Own.open_copies += 1

    def step(self, action):
        time.sleep(0.001)
        self._steps += 1
        while self._steps == 10 and Own.open_copies > 1 and Path(HOLD).exists():
            Path(HELD).touch()
            time.sleep(0.1)
        return super().step(action)

    def close(self):
        Own.open_copies -= 1
