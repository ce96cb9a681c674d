"""Measures how fast this machine is at the moment, by timing about 30 ms of fixed work.

Results are compared by this figure across releases, so the work must stay as it is.
"""

import hashlib
import math
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from rollbench.core.linux.scheduler import allowed_cpus, pin_thread
from rollbench.runtime.resources import usable_cores

_TURNS, _HASHES = 200_000, 100_000
_MOST_CORES = 8


def machine_speed() -> float:
    """Return a Python loop's iterations per CPU second, times our share of the cores."""
    began, total = time.thread_time(), 0.0
    for turn in range(_TURNS):
        total += math.sqrt(turn)
    rate = _TURNS / (time.thread_time() - began)
    cores = allowed_cpus()[: min(_MOST_CORES, math.ceil(usable_cores()))]
    with ThreadPoolExecutor(len(cores)) as threads:
        return rate * fmean(threads.map(_share_of, cores))


def _share_of(core: int) -> float:
    pin_thread({core})
    began, cpu = time.perf_counter(), time.thread_time()
    hashlib.pbkdf2_hmac("sha256", b"", b"", _HASHES)  # this releases the GIL
    return (time.thread_time() - cpu) / (time.perf_counter() - began)
