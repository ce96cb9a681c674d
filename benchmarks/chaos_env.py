"""The chaos benchmark's env: it waits for a known time, and has a child, as a simulator would."""

import subprocess

from rollbench.actors.envs.synthetic import Synthetic

STEP_SECONDS = 0.1


class Simulator(Synthetic):
    def __init__(self) -> None:
        super().__init__(episode_length=4, wait_ms=1000 * STEP_SECONDS)
        self._server = subprocess.Popen(["sleep", "3600"])

    def close(self) -> None:
        self._server.kill()
        self._server.wait()
