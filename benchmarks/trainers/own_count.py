"""Prints a trainer's own count of steps to the file that OWN_COUNT names.

The scripts in this folder know nothing of rollbench. Each calls `log` at the same point of every
cycle, once it is learning.
"""

import os
import time
from pathlib import Path


def log(steps: int) -> None:
    with Path(os.environ["OWN_COUNT"]).open("a") as file:
        print(time.monotonic(), steps, file=file)
