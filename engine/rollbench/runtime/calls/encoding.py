"""Pickles a message so that its large arrays travel beside it, and each of its frames only once."""

import io
import pickle
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from rollbench.core.data import frames
from rollbench.core.data.spaces import Array
from rollbench.runtime.calls.shared_memory import (
    LEAST_SHARED_BYTES,
    Lease,
    SharedMemory,
    lease_under,
)

_buffer: Any = pickle.PickleBuffer  # NumPy's stubs do not say that an array is a buffer.


def encode_for_this_host(value: object, memory: SharedMemory) -> tuple[bytes, list[Lease]]:
    """Return a message's pickle, and the leases of the slabs that hold its large arrays.

    An array that is already in a slab, of this process or of another, is not copied.
    """
    reducer = _SharingReducer(memory)
    return _pickled(value, reducer), reducer.beside


def encode_for_any_host(value: object, largest_inside: int) -> tuple[bytes, list[Array]]:
    """Return a message's pickle, and the bytes of each array that is too large to go inside it."""
    reducer = _Reducer(largest_inside)
    return _pickled(value, reducer), reducer.beside


def decode(pickled: Any, beside: Sequence[Array] = ()) -> Any:
    """Rebuild a message. Its large arrays are views of `beside`, and may be read-only."""
    return pickle.loads(pickled, buffers=beside)


def _pickled(value: object, reducer: "_Reducer") -> bytes:
    file = io.BytesIO()
    pickler = pickle.Pickler(file, 5, buffer_callback=reducer.stays_inside)
    pickler.dispatch_table = {np.ndarray: reducer.reduce}
    pickler.dump(value)
    return file.getvalue()


class _Reducer:
    """Tells pickle how to write the arrays of one message."""

    def __init__(self, largest_inside: float) -> None:
        self.beside: list[Any] = []
        self._largest_inside = largest_inside
        self._frame_numbers: dict[int, int] = {}  # by the id of each frame that has been written
        # Pickle writes this list once, so the receiver collects all of the message's frames in it.
        self._received_frames: list[memoryview] = []

    def reduce(self, array: Array) -> Any:
        if frames.is_cut(array):
            return self._reduce_frames(array)
        if array.dtype.fields or not array.size:
            return array.__reduce__()
        return self._reduce_numbers(array)

    def stays_inside(self, buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if raw.nbytes <= self._largest_inside:
            return True
        self.beside.append(np.frombuffer(raw, np.uint8))
        return False

    def _empty(self, nbytes: int) -> Array:
        return np.empty(nbytes, np.uint8)

    def _reduce_numbers(self, array: Array) -> Any:
        return np.ndarray, (array.shape, array.dtype.str, _buffer(np.ascontiguousarray(array)))

    def _reduce_frames(self, array: Array) -> Any:
        """Write the frames that the message does not hold yet, and a number for each entry."""
        entries, known = array.ravel().tolist(), self._frame_numbers
        new = {id(frame): frame for frame in entries if id(frame) not in known}
        known.update(zip(new, range(len(known), len(known) + len(new)), strict=True))
        edges = list(accumulate(map(len, new.values()), initial=0))
        data = self._empty(edges[-1])
        frames.write_in_turn(new.values(), data)
        numbers = np.array([known[id(frame)] for frame in entries], np.int32).reshape(array.shape)
        return _frames_from, (self._received_frames, data, np.array(edges), numbers)


class _SharingReducer(_Reducer):
    """Writes a large array as a position in a slab."""

    def __init__(self, memory: SharedMemory) -> None:
        super().__init__(LEAST_SHARED_BYTES)
        self._memory = memory

    def stays_inside(self, buffer: pickle.PickleBuffer) -> bool:
        if not isinstance(owner := buffer.raw().obj, Lease):
            return True
        self.beside.append(owner)
        return False

    def _empty(self, nbytes: int) -> Array:
        return self._memory.empty((nbytes,), np.uint8)

    def _reduce_numbers(self, array: Array) -> Any:
        if array.nbytes < LEAST_SHARED_BYTES:
            return super()._reduce_numbers(array)
        if (lease := lease_under(array)) is None:
            private, array = array, self._memory.empty(array.shape, array.dtype)
            array[...] = private
            lease = lease_under(array)
        assert lease is not None
        place = _buffer(lease), array.ctypes.data - lease.ctypes.data, array.strides
        return np.ndarray, (array.shape, array.dtype.str, *place)


def _frames_from(received: list[memoryview], data: Array, edges: Array, numbers: Array) -> Array:
    view = data.data
    received += [view[start:stop] for start, stop in pairwise(edges.tolist())]
    entries: Array = np.fromiter(received, object, len(received))[numbers]
    return entries
