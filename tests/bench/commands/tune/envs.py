"""Envs with limits that a search runs into."""

from rollbench.actors.envs.synthetic import Synthetic


class Licensed(Synthetic):
    """An env that allows at most `most` live copies in one process."""

    live = 0

    def __init__(self, most):
        if Licensed.live >= most:
            raise RuntimeError("no licence is left")
        Licensed.live += 1
        super().__init__(episode_length=10)

    def close(self):
        Licensed.live -= 1
