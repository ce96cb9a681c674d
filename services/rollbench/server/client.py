"""The gRPC client of `rollbench serve`.

A request that the service refuses raises `BadInput`. Any other failure raises `RunFailed`.
"""

import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from rollbench.core.errors import BadInput, RunFailed
from rollbench.server import access, wire
from rollbench.server.limits import LARGEST_REQUEST
from rollbench.v1 import runs_pb2 as pb
from rollbench.v1.runs_pb2_grpc import RunServiceStub

_CALL_SECONDS = 30
_FETCH_SECONDS = 600
_RECONNECT_SECONDS = 120
_REFUSALS = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.FAILED_PRECONDITION,
)


class Client:
    def __init__(
        self, server: str, token: str | None = None, *, tls: bool = False, ca: Path | None = None
    ) -> None:
        address = re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):(\d{1,5})", server, re.ASCII)
        if not address or not 0 < int(address[2]) < 2**16:
            raise BadInput(f"--server {server!r:.200} is not HOST:PORT, such as 127.0.0.1:50051")
        self._server = server
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        options = [
            ("grpc.enable_http_proxy", int(not access.is_loopback(address[1]))),
            ("grpc.max_reconnect_backoff_ms", 2000),
            # Pings let a watch notice that the service has vanished.
            ("grpc.keepalive_time_ms", 30_000),
            ("grpc.http2.max_pings_without_data", 0),
        ]
        # Without the scheme, gRPC would take a host named "unix" for a scheme.
        target = f"dns:///{server}"
        if tls or ca:
            credentials = grpc.ssl_channel_credentials(_read_ca_certificate(ca) if ca else None)
            self._channel = grpc.secure_channel(target, credentials, options)
        else:
            self._channel = grpc.insecure_channel(target, options)
        self._stub = RunServiceStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def serving(self) -> bool:
        with self._translating_errors():
            # The type stubs lack the Check method.
            stub: Any = health_pb2_grpc.HealthStub(self._channel)
            answer = stub.Check(health_pb2.HealthCheckRequest(), timeout=_CALL_SECONDS)
        return bool(answer.status == health_pb2.HealthCheckResponse.SERVING)

    def submit(
        self, settings: Settings, request_id: str = "", tune: TuneSettings | None = None
    ) -> pb.Run:
        message = wire.settings_message(settings.model_dump(mode="json", exclude_unset=True))
        request = pb.SubmitRunRequest(settings=message, request_id=_valid_utf8(request_id))
        if tune:
            request.tune.CopyFrom(pb.TuneSettings(**tune.model_dump()))
        if request.ByteSize() > LARGEST_REQUEST:
            raise BadInput(
                f"the request has {request.ByteSize():,} bytes, but a service accepts at most "
                f"{LARGEST_REQUEST:,}"
            )
        with self._translating_errors():
            return self._stub.SubmitRun(request, _CALL_SECONDS, self._metadata).run

    def get(self, run_id: str) -> pb.Run:
        request = pb.GetRunRequest(id=_valid_utf8(run_id))
        with self._translating_errors():
            return self._stub.GetRun(request, _CALL_SECONDS, self._metadata).run

    def runs(self) -> Iterator[pb.Run]:
        """Yield the service's runs, newest first, fetching each page only when it is needed."""
        request = pb.ListRunsRequest()
        while True:
            with self._translating_errors():
                page = self._stub.ListRuns(request, _CALL_SECONDS, self._metadata)
            yield from page.runs
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def watch(self, run_id: str) -> Iterator[pb.WatchRunResponse]:
        """Yield updates of a run until it ends.

        After the first update, a lost connection is retried for two minutes, so that the watch
        survives a restart of the service.
        """
        received, give_up = False, 0.0
        with self._translating_errors():
            while True:
                try:
                    for update in self._updates(_valid_utf8(run_id)):
                        received = True
                        yield update
                    return
                except grpc.RpcError as error:
                    if received:
                        received, give_up = False, time.monotonic() + _RECONNECT_SECONDS
                    if error.code() != grpc.StatusCode.UNAVAILABLE or time.monotonic() > give_up:
                        raise
                time.sleep(0.5)

    def _updates(self, run_id: str) -> Iterator[pb.WatchRunResponse]:
        """Yield a run's updates from one WatchRun stream.

        While the service is at its limit of streams, the run is polled once a second instead.
        Polled updates carry no progress messages.
        """
        while True:
            try:
                yield from self._stub.WatchRun(pb.WatchRunRequest(id=run_id), None, self._metadata)
                return
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
                    raise
            run = self._stub.GetRun(pb.GetRunRequest(id=run_id), _CALL_SECONDS, self._metadata).run
            yield pb.WatchRunResponse(run=run)
            if run.HasField("end_time"):
                return
            time.sleep(1)

    def cancel(self, run_id: str) -> pb.Run:
        request = pb.CancelRunRequest(id=_valid_utf8(run_id))
        with self._translating_errors():
            return self._stub.CancelRun(request, _CALL_SECONDS, self._metadata).run

    def fetch(self, run_id: str, artifact: str = "result") -> bytes:
        """Download one of a run's files.

        `artifact` is "result", "report", "log", "best" or "trace".
        """
        which = wire.constant(pb.Artifact.DESCRIPTOR, artifact)
        request = pb.FetchResultRequest(id=_valid_utf8(run_id), artifact=which)
        with self._translating_errors():
            pieces = self._stub.FetchResult(request, _FETCH_SECONDS, self._metadata)
            return b"".join(piece.content for piece in pieces)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Convert a gRPC error within this block to `BadInput` or `RunFailed`."""
        try:
            yield
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
            if code in _REFUSALS:
                raise BadInput(details) from None
            if code == grpc.StatusCode.UNAUTHENTICATED:
                hint = f"give --token-file or set {access.TOKEN_VARIABLE}"
                raise BadInput(f"{self._server}: {details}; {hint}") from None
            if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                raise RunFailed(
                    f"cannot reach a service at {self._server}. Check that `rollbench serve` runs "
                    "there, and that the client uses TLS (--tls-ca) if and only if the service "
                    f"does.\n{details}"
                ) from None
            raise RunFailed(f"{self._server}: {details} ({code.name})") from None


def _read_ca_certificate(file: Path) -> bytes:
    content = access.read_file(file, "--tls-ca")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(
            cadata=content.decode("ascii", errors="ignore")
        )
    except (ssl.SSLError, ValueError):
        raise BadInput(f"--tls-ca {file} holds no PEM certificate") from None
    return content


def _valid_utf8(argument: str) -> str:
    """Escape the non-UTF-8 bytes in a command-line argument, which protobuf would reject."""
    return argument.encode(errors="backslashreplace").decode()
