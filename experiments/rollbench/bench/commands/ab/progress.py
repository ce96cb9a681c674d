"""Logs the progress of `ab`, including while it waits for the process of BASE or NEW."""

import logging
import time

log = logging.getLogger("rollbench")

TICK_SECONDS = 1.0


class ProgressLog:
    def __init__(self) -> None:
        self._began = self._shown = time.monotonic()
        self.state = ""

    def announce(self, stage: str) -> None:
        """Log the start of a stage, and show it as the current status until `state` is changed."""
        self.state = stage
        log.info("%s", stage)

    def tick(self) -> None:
        """Log the elapsed time and the current status, at most once a second."""
        if (now := time.monotonic()) - self._shown >= TICK_SECONDS:
            self._shown = now
            log.debug("[%.0f s] %s", now - self._began, self.state)
