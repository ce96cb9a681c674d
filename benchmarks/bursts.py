"""Loads every core in random bursts until this process is killed.

Threads are enough for that, because hashing releases the GIL.
"""

import hashlib
import os
import random
import threading
import time


def burst() -> None:
    block = bytes(2**22)
    while True:
        until = time.monotonic() + random.uniform(0.05, 2)
        while time.monotonic() < until:
            hashlib.sha256(block)
        time.sleep(random.uniform(0.05, 4))


if __name__ == "__main__":
    for _ in os.sched_getaffinity(0):
        threading.Thread(target=burst).start()
