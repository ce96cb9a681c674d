"""Allocates arrays in memory that other processes of this host can map."""

import math
import mmap
import os
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from rollbench.core.data.spaces import Array
from rollbench.core.linux import IS_LINUX
from rollbench.core.linux.sockets import anonymous_file

LEAST_SHARED_BYTES = 2**14
"""A smaller array costs less to copy through a socket than to share."""


class Slab:
    """An anonymous file that is mapped into this process. It lasts while any process has it."""

    def __init__(self, descriptor: int, writable: bool) -> None:
        self.descriptor = descriptor
        self.key = os.fstat(descriptor).st_ino  # the same in every process
        access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
        self.memory = mmap.mmap(descriptor, 0, access=access)

    @classmethod
    def create(cls, size: int) -> Self:
        descriptor = anonymous_file("rollbench")
        os.ftruncate(descriptor, size)
        return cls(descriptor, writable=True)

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        close(self.descriptor)


class Lease(np.ndarray[Any, np.dtype[np.uint8]]):
    """The bytes of a slab. `release` is called once no array views them any longer."""

    slab: Slab
    release: Callable[[], None]

    @classmethod
    def of(cls, slab: Slab, release: Callable[[], None]) -> Self:
        lease = cls((len(slab.memory),), np.uint8, slab.memory)
        lease.slab, lease.release = slab, release
        return lease

    def __del__(self) -> None:
        self.release()


def lease_under(array: Array) -> Lease | None:
    """Return the lease whose bytes an array views, or None if the array is private."""
    owner: Any = array
    while owner is not None and not isinstance(owner, Lease):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner


class SharedMemory:
    """One process's pool of slabs.

    Slabs are reused, because the kernel takes longer to supply a new page than we take to fill it.
    """

    def __init__(self) -> None:
        self._free: defaultdict[int, deque[Slab]] = defaultdict(deque)  # by size

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Do what `np.empty` does, but put a large array of numbers into a slab."""
        dtype = np.dtype(dtype)
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes < LEAST_SHARED_BYTES or dtype.hasobject or not IS_LINUX:
            return np.empty(shape, dtype)
        # Rounding up lets arrays of similar sizes share slabs. Untouched pages take no memory.
        free = self._free[size := 1 << (nbytes - 1).bit_length()]
        try:
            slab = free.pop()
        except IndexError:
            slab = Slab.create(size)
        return np.ndarray(shape, dtype, Lease.of(slab, partial(free.append, slab)))
