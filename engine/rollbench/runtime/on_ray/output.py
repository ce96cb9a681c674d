"""What a worker prints: a little of it is passed on, and Ray's log of it is kept small."""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path

from rollbench.core.metrics.timers import Clock

LARGEST_LOG = 2**20
SHOWN_BYTES = 8 * 2**10
SHOWN_EVERY = 600  # seconds


class Output:
    """Reads the files to which Ray appends these descriptors, so it sees C code and children too.

    A pipe would stop code that prints much while it keeps the GIL.
    """

    def __init__(self, *descriptors: int, clock: Clock = time.monotonic) -> None:
        files = [each for each in descriptors if stat.S_ISREG(os.fstat(each).st_mode)]
        self._read = {each: os.fstat(each).st_size for each in files}
        self._clock = clock
        self._allowed, self._since = SHOWN_BYTES, clock()

    def take(self) -> str:
        """What is new, up to `SHOWN_BYTES` in each `SHOWN_EVERY`. Empties a log that is full."""
        if self._clock() - self._since > SHOWN_EVERY:
            self._allowed, self._since = SHOWN_BYTES, self._clock()
        text = b""
        for descriptor, start in self._read.items():
            self._read[descriptor] = end = os.fstat(descriptor).st_size
            if end > start and self._allowed:
                with suppress(OSError), Path(f"/proc/self/fd/{descriptor}").open("rb") as log:
                    log.seek(start)
                    text += (new := log.read(min(end - start, self._allowed)))
                    self._allowed -= len(new)
                if not self._allowed:
                    text += f"\n[more output is left out for {SHOWN_EVERY // 60} minutes]".encode()
            if end > LARGEST_LOG:
                os.ftruncate(descriptor, 0)
                self._read[descriptor] = 0
        return text.decode(errors="replace")
