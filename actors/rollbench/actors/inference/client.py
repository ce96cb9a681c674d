"""The actor's side of central inference, which imports no torch."""

import mmap
import pickle
import socket
import struct
import time
from collections.abc import Callable
from typing import Protocol

import numpy as np

from rollbench.actors.inference.buffers import (
    OPENING,
    REPLY,
    REQUEST,
    Buffers,
    ServerAddress,
    Subscription,
)
from rollbench.core.data.spaces import Array, Floats
from rollbench.core.data.weights import Weights
from rollbench.core.errors import RunFailed
from rollbench.core.linux.sockets import anonymous_file, connect
from rollbench.core.models.policy import PolicySpec

_RETRY_SECONDS = 0.1

WAIT_SECONDS = 0.25
"""A wait for the server is broken up into parts of this length, to show that the actor is alive."""


class Connection(Protocol):
    """One subscription's link to a server.

    Its methods raise `ConnectionError` once that is lost.
    """

    buffers: Buffers

    def send(self, oldest_version: int) -> None:
        """Ask for the outputs of the inputs that are in the buffers."""

    def receive(self) -> int | None:
        """Return the version that served the request, or None if `WAIT_SECONDS` pass first."""

    def close(self) -> None: ...


class SharedMemoryConnection:
    """A connection to a server on the same host."""

    def __init__(self, name: str, subscription: Subscription) -> None:
        description, offset = pickle.dumps(subscription), subscription.nbytes
        with open(anonymous_file("rollbench-inference"), "r+b") as block:  # noqa: PTH123
            block.truncate(offset + len(description))
            memory = mmap.mmap(block.fileno(), 0)
            memory[offset:] = description
            self._socket = connect(name)
            try:
                socket.send_fds(self._socket, [OPENING.pack(offset)], [block.fileno()])
            except OSError:
                self._socket.close()
                raise
        # The kernel's own timeout spares each step the poll() that Python's timeout would add.
        timeout = struct.pack("ll", 0, int(1e6 * WAIT_SECONDS))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeout)
        self.buffers = Buffers(subscription, memory)

    def send(self, oldest_version: int) -> None:
        self._socket.send(REQUEST.pack(oldest_version, time.monotonic()))

    def receive(self) -> int | None:
        try:
            reply = self._socket.recv(REPLY.size)
        except BlockingIOError:
            return None
        if not reply:
            raise ConnectionResetError
        version: int = REPLY.unpack(reply)[0]
        return version

    def close(self) -> None:
        self._socket.close()


class InferenceClient:
    """Makes an actor's networks, which all run on the inference server.

    `locate` returns the address of the live server, or None while there is none. `stopped` returns
    whether the run has ended, after which no server will come. A live server that cannot be reached
    for `patience` seconds fails the run.
    """

    def __init__(
        self, node: str, locate: Callable[[], ServerAddress | None], patience: float
    ) -> None:
        self.waits = 0  # grows while the actor waits, so that its watchdog sees no hung env
        self.prefetches = True
        self.stopped: Callable[[], bool] = lambda: False
        self._node, self._locate, self._patience = node, locate, patience
        self._address: ServerAddress | None = None
        self.failing_since: float | None = None  # for that address, unless it has replied since

    def __call__(self, spec: PolicySpec, rows: int) -> "ServedNetwork":
        return ServedNetwork(self, Subscription(spec, rows))

    def connect(self, subscription: Subscription) -> Connection:
        """Connect to the live server. Raises `ConnectionError` if there is none just now."""
        if (address := self._locate()) != self._address or address is None:
            self._address, self.failing_since = address, None
        if address is None:
            raise ConnectionRefusedError
        if address.node == self._node or address.stream is None:
            return SharedMemoryConnection(address.socket, subscription)
        from rollbench.actors.inference.stream import StreamConnection  # imports gRPC

        return StreamConnection(address, subscription)

    def wait_after_failure(self) -> None:
        """Pause before another attempt to connect, unless this server has failed for too long."""
        self.waits += 1
        self.failing_since = self.failing_since or time.monotonic()
        if self._address and time.monotonic() - self.failing_since > self._patience:
            raise RunFailed(
                f"an actor could not reach the inference server at "
                f"{self._address.stream or 'its Unix socket'} for {self._patience:.0f} s. Let the "
                "cluster's hosts connect to each other on any port, or use --inference actor."
            )
        time.sleep(_RETRY_SECONDS)


class ServedNetwork:
    """A `PrefetchingNetwork` that has the inference server compute each batch.

    If the server is lost, it sends the same batch to the server's replacement.
    """

    def __init__(self, client: InferenceClient, subscription: Subscription) -> None:
        self.version = -1
        self._client, self._subscription = client, subscription
        self.log_std = np.zeros(subscription.spec.log_stds, np.float32)
        self._oldest_version = 0
        self._connection: Connection | None = None
        self._sent = False  # whether the server already has the next call's inputs

    def load(self, weights: Weights) -> None:
        """Use exactly these weights or, if they hold only a version, that one or any newer."""
        self._oldest_version = self.version = weights.version
        if len(weights.flat):
            spec, rows = self._subscription.spec, self._subscription.rows
            self._subscription = Subscription(spec, rows, weights)
            self.close()

    def prefetch(self, observations: Array, states: Floats | None) -> None:
        try:
            self._send(observations, states)
        except ConnectionError:  # the call itself will try again
            self.close()

    def __call__(self, observations: Array, states: Floats | None) -> tuple[Floats, Floats | None]:
        while True:
            try:
                if (buffers := self._request(observations, states)) is not None:
                    return buffers.outputs, buffers.next_states
            except ConnectionError:
                self.close()
                self._client.wait_after_failure()
            if self._client.stopped():
                # The run is over, so this step is never trained on, and any action will do.
                return np.zeros(*self._subscription.layout[2]), states

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection, self._sent = None, False

    __del__ = close

    def _send(self, observations: Array, states: Floats | None) -> Connection:
        if (connection := self._connection) is None:
            connection = self._connection = self._client.connect(self._subscription)
        if not self._sent:
            connection.buffers.observations[:] = observations
            if states is not None:
                connection.buffers.states[:] = states
            connection.send(self._oldest_version)
            self._sent = True
        return connection

    def _request(self, observations: Array, states: Floats | None) -> Buffers | None:
        """Have the server run one batch. Return None if the run ends before it replies."""
        connection = self._send(observations, states)
        buffers, self._sent = connection.buffers, False
        while (version := connection.receive()) is None:
            self._client.waits += 1
            if self._client.stopped():
                self.close()
                return None
        self.version, self.log_std, self._client.failing_since = version, buffers.log_std, None
        return buffers
