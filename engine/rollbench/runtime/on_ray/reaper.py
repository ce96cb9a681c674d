"""A small process that cleans up after a local Ray cluster, even if the driver is killed.

The reaper waits until its standard input is closed, which happens when the driver finishes or dies.
It then kills the cluster's processes and deletes the temporary folder that is its argument.
"""

import sys
from pathlib import Path

from rollbench.runtime.on_ray.remains import clear_ray_folder

if __name__ == "__main__":
    sys.stdin.buffer.read()
    clear_ray_folder(Path(sys.argv[1]))
