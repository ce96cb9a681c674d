"""Says what `ab` is doing, also while it waits for a side."""

import logging
import time

log = logging.getLogger("rollbench")

TICK_SECONDS = 1.0


class ProgressLog:
    def __init__(self) -> None:
        self._began = self._shown = time.monotonic()
        self.state = ""

    def announce(self, stage: str) -> None:
        """A stage gets a line of its own, and is the passing state until `state` is set."""
        self.state = stage
        log.info("%s", stage)

    def tick(self) -> None:
        if (now := time.monotonic()) - self._shown >= TICK_SECONDS:
            self._shown = now
            log.debug("[%.0f s] %s", now - self._began, self.state)
