"""The service's client. A refusal raises `BadInput`, and any other failure `RunFailed`."""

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
            ("grpc.keepalive_time_ms", 30_000),  # a watch notices a service that vanished
            ("grpc.http2.max_pings_without_data", 0),
        ]
        target = f"dns:///{server}"  # or a host named "unix" would be taken for a scheme
        if tls or ca:
            credentials = grpc.ssl_channel_credentials(_authority(ca) if ca else None)
            self._channel = grpc.secure_channel(target, credentials, options)
        else:
            self._channel = grpc.insecure_channel(target, options)
        self._stub = RunServiceStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def serving(self) -> bool:
        with self._calling():
            stub: Any = health_pb2_grpc.HealthStub(self._channel)  # its type stubs lack Check
            answer = stub.Check(health_pb2.HealthCheckRequest(), timeout=_CALL_SECONDS)
        return bool(answer.status == health_pb2.HealthCheckResponse.SERVING)

    def submit(
        self, settings: Settings, request_id: str = "", tune: TuneSettings | None = None
    ) -> pb.Run:
        message = wire.settings_message(settings.model_dump(mode="json", exclude_unset=True))
        request = pb.SubmitRunRequest(settings=message, request_id=_text(request_id))
        if tune:
            request.tune.CopyFrom(pb.TuneSettings(**tune.model_dump()))
        if request.ByteSize() > LARGEST_REQUEST:
            raise BadInput(
                f"the request has {request.ByteSize():,} bytes, and a service takes at most "
                f"{LARGEST_REQUEST:,}"
            )
        with self._calling():
            return self._stub.SubmitRun(request, _CALL_SECONDS, self._metadata).run

    def get(self, run_id: str) -> pb.Run:
        request = pb.GetRunRequest(id=_text(run_id))
        with self._calling():
            return self._stub.GetRun(request, _CALL_SECONDS, self._metadata).run

    def runs(self) -> Iterator[pb.Run]:
        """Newest first, asking for each page as it is needed."""
        request = pb.ListRunsRequest()
        while True:
            with self._calling():
                page = self._stub.ListRuns(request, _CALL_SECONDS, self._metadata)
            yield from page.runs
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def watch(self, run_id: str) -> Iterator[pb.WatchRunResponse]:
        """Updates until the run ends. Once under way, it waits out a restart of the service."""
        heard, give_up = False, 0.0
        with self._calling():
            while True:
                try:
                    for update in self._updates(_text(run_id)):
                        heard = True
                        yield update
                    return
                except grpc.RpcError as error:
                    if heard:
                        heard, give_up = False, time.monotonic() + _RECONNECT_SECONDS
                    if error.code() != grpc.StatusCode.UNAVAILABLE or time.monotonic() > give_up:
                        raise
                time.sleep(0.5)

    def _updates(self, run_id: str) -> Iterator[pb.WatchRunResponse]:
        """While the service has no room for another watch, it is polled, without the messages."""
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
        request = pb.CancelRunRequest(id=_text(run_id))
        with self._calling():
            return self._stub.CancelRun(request, _CALL_SECONDS, self._metadata).run

    def fetch(self, run_id: str, artifact: str = "result") -> bytes:
        """`artifact` is result, report, log or best."""
        which = wire.constant(pb.Artifact.DESCRIPTOR, artifact)
        request = pb.FetchResultRequest(id=_text(run_id), artifact=which)
        with self._calling():
            pieces = self._stub.FetchResult(request, _FETCH_SECONDS, self._metadata)
            return b"".join(piece.content for piece in pieces)

    @contextmanager
    def _calling(self) -> Iterator[None]:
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
                    f"there, and that both or neither use TLS (--tls-ca).\n{details}"
                ) from None
            raise RunFailed(f"{self._server}: {details} ({code.name})") from None


def _authority(file: Path) -> bytes:
    content = access.read_file(file, "--tls-ca")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(
            cadata=content.decode("ascii", errors="ignore")
        )
    except (ssl.SSLError, ValueError):
        raise BadInput(f"--tls-ca {file} holds no PEM certificate") from None
    return content


def _text(argument: str) -> str:
    """A command line can hold bytes that are not UTF-8, and a message cannot."""
    return argument.encode(errors="backslashreplace").decode()
