"""Sends messages over a Unix socket, and lends the receiver the slabs of their large arrays."""

import pickle
import socket
from array import array
from collections import deque
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from rollbench.core.linux.sockets import receive_packet
from rollbench.runtime.calls.encoding import decode, encode_for_this_host
from rollbench.runtime.calls.shared_memory import Lease, SharedMemory, Slab, lease_under

# A larger pickle goes into a slab. A socket's buffer then has room for all the replies that one
# caller can have outstanding, so a server never waits for a caller that has stopped.
_LARGEST_PICKLE = 2**15
_LARGEST_PACKET = 2**16
_TRUNCATED = int(socket.MSG_CTRUNC)


class MessageSocket:
    """One end of a connection between two processes.

    The sender keeps each slab of a message on loan, and so does not write to it again, until the
    receiver reports in a later message that it has dropped the arrays in it. One thread may send
    while another receives.
    """

    def __init__(self, connected: socket.socket, memory: SharedMemory) -> None:
        self.socket, self._memory = connected, memory
        self._loan_numbers = count()
        self._loans: dict[int, Lease] = {}
        self._returned: deque[int] = deque()  # the peer's loans that have ended since our last send
        self._keys_sent: set[int] = set()
        self._slabs: dict[int, Slab] = {}  # those that the peer has sent, by key

    def send(self, value: object) -> None:
        pickled: bytes | int
        pickled, leases = encode_for_this_host(value, self._memory)
        if len(pickled) > _LARGEST_PICKLE:
            leases.append(self._shared(pickled))
            pickled = len(pickled)
        loans, descriptors = [], array("i")
        for lease in leases:
            self._loans[number := next(self._loan_numbers)] = lease
            loans.append((number, lease.slab.key))
            if lease.slab.key not in self._keys_sent:
                self._keys_sent.add(lease.slab.key)
                descriptors.append(lease.slab.descriptor)
        returned = [self._returned.popleft() for _ in range(len(self._returned))]
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)] if descriptors else []
        self.socket.sendmsg([pickle.dumps((pickled, loans, returned))], rights)

    def receive(self) -> Any:
        """Wait for the next message. Raises `ConnectionError` if the peer has closed its end."""
        packet, ancillary, flags, _ = receive_packet(self.socket, _LARGEST_PACKET)
        if not packet:
            raise ConnectionError("the process at the other end has closed the connection")
        if flags & _TRUNCATED:
            raise OSError("this process has too many open files. Raise the limit with ulimit -n.")
        for _, _, descriptors in ancillary:
            for descriptor in array("i", descriptors):
                slab = Slab(descriptor, writable=False)
                self._slabs[slab.key] = slab
        pickled, loans, returned = pickle.loads(packet)
        for number in returned:
            del self._loans[number]
        leases = [Lease.of(self._slabs[key], partial(self._returned.append, n)) for n, key in loans]
        return decode(leases.pop().data[:pickled] if isinstance(pickled, int) else pickled, leases)

    def close(self) -> None:
        self.socket.close()
        self._loans.clear()
        self._slabs.clear()

    def _shared(self, data: bytes) -> Lease:
        copy = self._memory.empty((len(data),), np.uint8)
        copy.data[:] = data
        lease = lease_under(copy)
        assert lease is not None
        return lease
