"""The chaos benchmark's env, which waits 100 ms a step and has a child process like a simulator."""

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
