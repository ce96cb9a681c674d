"""The shared memory and the small messages through which an actor uses the inference server.

An actor writes its observations into a block of shared memory, and sends a request of a few bytes
over a Unix socket. The server writes the network's outputs into the same block, and replies. The
block is an anonymous file and the socket has an abstract name, so neither outlives its processes.
"""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollbench.core.data.spaces import Array
from rollbench.core.data.weights import Weights
from rollbench.core.models.policy import PolicySpec

REQUEST = struct.Struct("qd")
"""A request holds the oldest version of the weights that may serve it, and when it was sent."""
REPLY = struct.Struct("q")
"""A reply holds the version of the weights that served the request."""
OPENING = struct.Struct("q")
"""The first message holds the offset of a pickled `Subscription` in the block that it carries."""

_ALIGNMENT = 64


@dataclass(frozen=True)
class ServerAddress:
    """Tells an actor how to reach an inference server."""

    node: str  # the id of the server's Ray node
    socket: str  # the name of its Unix socket, for actors on that node
    stream: str | None = None  # the host:port of its gRPC stream, for actors on other nodes
    token: str = ""  # the secret that a stream must present
    slot: int = 0  # which of the run's servers this is; a replacement has the same slot


@dataclass(frozen=True)
class Subscription:
    """Describes what one connection will ask of the server."""

    spec: PolicySpec
    rows: int  # the rows in each request
    # Fixed weights, as for an evaluation. With None, the learner's published weights are used.
    weights: Weights | None = None

    @property
    def nbytes(self) -> int:
        """The size of the connection's buffers."""
        return sum(_padded(shape, dtype) for shape, dtype in self.layout)

    @property
    def layout(self) -> list[tuple[tuple[int, ...], str]]:
        """The shape and dtype of each of the arrays in `Buffers`, in order."""
        spec, space = self.spec, self.spec.spaces.observations
        states = ((self.rows, spec.memory.state_size if spec.memory else 0), "float32")
        outputs = ((self.rows, spec.outputs), "float32")
        log_std = ((spec.log_stds,), "float32")
        return [((self.rows, *space.shape), space.dtype), states, outputs, states, log_std]


class Buffers:
    """Views one connection's block of memory as arrays. The inputs come before the results."""

    def __init__(self, subscription: Subscription, memory: Any) -> None:
        arrays: list[Array] = []
        offsets = [0]
        for shape, dtype in subscription.layout:
            arrays.append(np.ndarray(shape, dtype, memory, offsets[-1]))
            offsets.append(offsets[-1] + _padded(shape, dtype))
        self.observations, self.states, self.outputs, self.next_states, self.log_std = arrays
        self.inputs = memoryview(memory)[: offsets[2]]
        self.results = memoryview(memory)[offsets[2] : offsets[-1]]


def _padded(shape: tuple[int, ...], dtype: str) -> int:
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    return _ALIGNMENT * math.ceil(nbytes / _ALIGNMENT)
