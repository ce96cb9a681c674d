"""Forwards a limited amount of what a worker prints, and keeps Ray's log files from growing."""

import os
import stat
import time
from contextlib import suppress

from rollbench.core.linux.processes import path_of
from rollbench.core.metrics.timers import Clock

LARGEST_LOG = 2**20
SHOWN_BYTES = 8 * 2**10
SHOWN_EVERY = 600  # seconds


class Output:
    """Reads a worker's stdout and stderr back from Ray's log files.

    That includes the output of C code and of child processes. A pipe would do so too, but it would
    block code that prints a lot while it holds the GIL.
    """

    def __init__(self, *descriptors: int, clock: Clock = time.monotonic) -> None:
        files = [each for each in descriptors if stat.S_ISREG(os.fstat(each).st_mode)]
        self._read = {each: os.fstat(each).st_size for each in files}
        self._clock = clock
        self._allowed, self._since = SHOWN_BYTES, clock()

    def take(self) -> str:
        """Return the new output, up to a limit for each period, and empty any log that is full."""
        if self._clock() - self._since > SHOWN_EVERY:
            self._allowed, self._since = SHOWN_BYTES, self._clock()
        text = b""
        for descriptor, start in self._read.items():
            self._read[descriptor] = end = os.fstat(descriptor).st_size
            if end > start and self._allowed:
                with suppress(OSError), path_of(descriptor).open("rb") as log:
                    log.seek(start)
                    text += (new := log.read(min(end - start, self._allowed)))
                    self._allowed -= len(new)
                if not self._allowed:
                    text += f"\n[more output is left out for {SHOWN_EVERY // 60} minutes]".encode()
            if end > LARGEST_LOG:
                os.ftruncate(descriptor, 0)
                self._read[descriptor] = 0
        return text.decode(errors="replace")
