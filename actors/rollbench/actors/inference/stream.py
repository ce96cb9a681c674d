"""Carries inference requests over a gRPC stream, for actors on another host than the server.

On the server's host, one thread for each stream passes its requests on through shared memory, so
the server treats all actors alike. The first message of a stream is a pickled `Subscription`. It is
read only after the stream has shown the run's token, which actors get through Ray.
"""

import hmac
import pickle
import secrets
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from queue import Empty, SimpleQueue

import grpc

from rollbench.actors.inference.buffers import REPLY, Buffers, ServerAddress, Subscription
from rollbench.actors.inference.client import WAIT_SECONDS, SharedMemoryConnection

_SERVICE, _METHOD = "rollbench.Inference", "Infer"
_STREAMS_PER_ACTOR = 8  # two for training, one each for evaluation and an opponent, and old ones
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.so_reuseport", 0),
    ("grpc.enable_http_proxy", 0),
    # Each end pings the other, to notice a host that is cut off from the network.
    ("grpc.keepalive_time_ms", 5_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.max_ping_strikes", 0),
]


class StreamConnection:
    """A `Connection` to a server on another host."""

    def __init__(self, address: ServerAddress, subscription: Subscription) -> None:
        assert address.stream is not None
        self.buffers = Buffers(subscription, bytearray(subscription.nbytes))
        self._requests: SimpleQueue[bytes | None] = SimpleQueue()
        self._replies: SimpleQueue[bytes | None] = SimpleQueue()
        self._requests.put(pickle.dumps(subscription))
        self._channel = grpc.insecure_channel(address.stream, _OPTIONS)
        call: grpc.StreamStreamMultiCallable[bytes, bytes] = self._channel.stream_stream(
            f"/{_SERVICE}/{_METHOD}"
        )
        replies = call(iter(self._requests.get, None), metadata=(("token", address.token),))
        threading.Thread(target=self._read, args=(replies,), daemon=True).start()

    def send(self, oldest_version: int) -> None:
        self._requests.put(REPLY.pack(oldest_version) + self.buffers.inputs)

    def receive(self) -> int | None:
        try:
            reply = self._replies.get(timeout=WAIT_SECONDS)
        except Empty:
            return None
        if reply is None:
            raise ConnectionResetError
        self.buffers.results[:] = memoryview(reply)[REPLY.size :]
        version: int = REPLY.unpack_from(reply)[0]
        return version

    def close(self) -> None:
        self._requests.put(None)
        self._channel.close()

    def _read(self, replies: Iterator[bytes]) -> None:
        with suppress(grpc.RpcError):
            for reply in replies:
                self._replies.put(reply)
        self._replies.put(None)


@contextmanager
def serving_streams(socket_name: str, host: str, actors: int) -> Iterator[tuple[str, str]]:
    """Accept streams on a free port of `host`. Yield its host:port and the token that it needs."""
    token = secrets.token_hex(32)

    def relay(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        shown = str(dict(context.invocation_metadata()).get("token", ""))
        if not hmac.compare_digest(shown.encode(), token.encode()):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "the run's token is missing or wrong")
        with suppress(ConnectionError, grpc.RpcError):
            yield from _relay(socket_name, requests, context)

    handler = grpc.method_handlers_generic_handler(
        _SERVICE, {_METHOD: grpc.stream_stream_rpc_method_handler(relay)}
    )
    threads = ThreadPoolExecutor(_STREAMS_PER_ACTOR * actors)
    server = grpc.server(threads, [handler], options=_OPTIONS)
    host = f"[{host}]" if ":" in host else host
    port = server.add_insecure_port(f"{host}:0")
    server.start()
    try:
        yield f"{host}:{port}", token
    finally:
        server.stop(None).wait()
        threads.shutdown(wait=False)


def _relay(
    socket_name: str, requests: Iterator[bytes], context: grpc.ServicerContext
) -> Iterator[bytes]:
    if (opening := next(requests, None)) is None:
        return
    with closing(SharedMemoryConnection(socket_name, pickle.loads(opening))) as connection:
        for request in requests:
            connection.buffers.inputs[:] = memoryview(request)[REPLY.size :]
            connection.send(REPLY.unpack_from(request)[0])
            while (version := connection.receive()) is None:
                if not context.is_active():
                    return
            yield REPLY.pack(version) + connection.buffers.results
