"""Opens the service's gRPC port, with its token check, TLS, health checks and reflection."""

import hmac
import ssl
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from rollbench.core.errors import BadInput
from rollbench.server import access
from rollbench.server.limits import LARGEST_REQUEST, MOST_FETCHES, MOST_WATCHES
from rollbench.v1 import runs_pb2, runs_pb2_grpc

SERVICE_NAME = runs_pb2.DESCRIPTOR.services_by_name["RunService"].full_name

_OPTIONS = [
    ("grpc.so_reuseport", 0),  # With port reuse, a second service would silently share the port.
    ("grpc.max_receive_message_length", LARGEST_REQUEST),
    ("grpc.keepalive_time_ms", 60_000),  # Pings free the streams of clients that have vanished.
    # This allows clients to ping the service too.
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
]


@dataclass(frozen=True)
class Endpoint:
    """The address, token and TLS files of the gRPC port.

    The constructor raises `BadInput` if the address is beyond loopback and there is no token, or if
    the certificate and key cannot be used.
    """

    host: str
    port: int
    token: str | None = field(default=None, repr=False)
    certificate: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        access.check_guarded("--host", self.host, self.token)
        if bool(self.certificate) != bool(self.key):
            raise BadInput("give --tls-cert and --tls-key together")
        self.credentials()

    def credentials(self) -> grpc.ServerCredentials | None:
        if not self.certificate or not self.key:
            return None
        key = access.read_file(self.key, "--tls-key")
        certificate = access.read_file(self.certificate, "--tls-cert")
        try:  # Check the files with `ssl`, because gRPC would report only that it failed to bind.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, self.key, password="")
        except ssl.SSLError as error:
            raise BadInput(
                f"{self.certificate} and {self.key} are not a PEM certificate and its "
                f"unencrypted key: {error.reason or error.strerror}"
            ) from None
        return grpc.ssl_server_credentials([(key, certificate)])


class _TokenCheck(grpc.ServerInterceptor):
    """Rejects every call without the right bearer token, except health checks."""

    def __init__(self, token: str) -> None:
        self._expected = f"Bearer {token}".encode()

    def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Any], call: grpc.HandlerCallDetails
    ) -> Any:
        given = str(dict(call.invocation_metadata).get("authorization", ""))
        if call.method.startswith(f"/{health.SERVICE_NAME}/") or hmac.compare_digest(
            given.encode(errors="replace"), self._expected
        ):
            return continuation(call)
        # A streaming handler can refuse any kind of call without waiting for its request.
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    @staticmethod
    def _refuse(requests: object, context: grpc.ServicerContext) -> NoReturn:
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong")


@contextmanager
def listening(endpoint: Endpoint, servicer: runs_pb2_grpc.RunServiceServicer) -> Iterator[int]:
    """Serve the gRPC API within this block, and yield its port. Port 0 selects any free port."""
    with ThreadPoolExecutor(MOST_WATCHES + MOST_FETCHES + 16) as threads:
        checks: list[grpc.ServerInterceptor] = (
            [_TokenCheck(endpoint.token)] if endpoint.token else []
        )
        server = grpc.server(threads, interceptors=checks, options=_OPTIONS)
        runs_pb2_grpc.add_RunServiceServicer_to_server(servicer, server)
        status = health.HealthServicer()
        status.set(SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(status, server)
        names = [SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, server)
        port = _bind(server, endpoint)
        server.start()
        try:
            yield port
        finally:
            status.enter_graceful_shutdown()
            server.stop(grace=2).wait()


def _bind(server: grpc.Server, endpoint: Endpoint) -> int:
    # "localhost" has two addresses. gRPC would succeed with one even if the other were in use.
    host = "127.0.0.1" if endpoint.host == "localhost" else endpoint.host.strip("[]")
    address = access.joined(host, endpoint.port)
    reason = access.bind_failure(host, endpoint.port)
    if reason is None:
        try:
            if credentials := endpoint.credentials():
                return server.add_secure_port(address, credentials)
            return server.add_insecure_port(address)
        except RuntimeError as error:
            reason = str(error)
    raise BadInput(f"cannot listen on {address}: {reason}. Check --host and --port.")
